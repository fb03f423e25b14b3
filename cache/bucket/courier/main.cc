// cubind-bucket, the courier: it makes a daemon's requests to one bucket, as courier_messages.h
// says. It is a process of its own because AWS's libraries read the process's variables, which
// differ between the runs that one daemon serves, and may need another OpenSSL than the daemon's.

#include <aws/auth/auth.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "base/plain/coder.h"
#include "base/plain/frame_socket.h"
#include "cache/bucket/courier/s3.h"

namespace cubind::courier {
namespace {

constexpr uint64_t kBytesForOneSign = uint64_t{256} << 10;

// Throws Unusable, and is then set up anew with the next request.
S3& Store(const std::string& bucket) {
  static S3& store = *new S3(bucket, Profile());
  return store;
}

ObjectReply Perform(const std::string& bucket, const ObjectRequest& request, int socket) {
  uint64_t reported = 0;
  const auto watch = [&](uint64_t bytes) {
    if (bytes >= reported + kBytesForOneSign) {
      reported = bytes;
      return SendFrame(socket, "", kEndlessPatience);
    }
    pollfd hang_up{.fd = socket, .events = POLLRDHUP};
    return poll(&hang_up, 1, 0) <= 0;
  };
  try {
    return Store(bucket).Perform(request, watch);
  } catch (const std::exception& error) {
    return {.status = ObjectReply::kUnusable, .error = error.what()};
  }
}

void Serve(const std::string& bucket, const UniqueFd& socket) {
  while (const std::optional<std::string> frame = ReceiveFrame(socket.get(), kEndlessPatience)) {
    ObjectRequest request;
    if (!DecodeFields(*frame, request)) return;
    const std::string reply = EncodeFields(Perform(bucket, request, socket.get()));
    if (!SendFrame(socket.get(), reply, kEndlessPatience)) return;
  }
}

// An OpenSSL that came with cubind would look for these where it was built.
void PointOpenSslAtTheSystem() {
  setenv("OPENSSL_CONF", "/dev/null", 0);
  setenv("SSL_CERT_FILE", "/etc/ssl/cert.pem", 0);
  setenv("SSL_CERT_DIR", "/etc/ssl/certs", 0);
}

[[noreturn]] void Main(const std::string& bucket) {
  std::signal(SIGPIPE, SIG_IGN);
  PointOpenSslAtTheSystem();
  // A credential_process must not read from the daemon.
  const UniqueFd daemon(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  dup2(STDERR_FILENO, STDIN_FILENO);
  aws_auth_library_init(Allocator());
  PointLibraryAtSts();
  char byte = 0;
  for (UniqueFd socket;
       TEMP_FAILURE_RETRY(ReceiveWithDescriptor(daemon.get(), {&byte, 1}, socket)) > 0;) {
    try {
      std::thread(Serve, bucket, std::exchange(socket, {})).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): it sees a hang-up.
    }
  }
  _exit(0);
}

}  // namespace
}  // namespace cubind::courier

int main(int argc, char** argv) {
  if (argc == 2) cubind::courier::Main(argv[1]);
  std::fputs("only cubind's daemon starts this\n", stderr);
  return 2;
}
