// cubind-relay: the client of the service that libcubind.so must not be, since gRPC, Protocol
// Buffers and Abseil cannot share a process with every other build of themselves. It works for one
// program. client/library/relay_protocol.h says how it is spoken to.

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <thread>

#include "absl/strings/numbers.h"
#include "base/os/file.h"
#include "base/plain/frame_socket.h"
#include "client/notices.h"
#include "client/relay/relayed_build.h"
#include "client/transport.h"

namespace cubind {
namespace {

Settings SettingsOf(const ClientOptions& options) {
  Settings settings = Settings::FromEnvironment();
  settings.server = options.server;
  settings.token = options.token;
  settings.server_ca = options.server_ca;
  settings.client_cert = options.client_cert;
  settings.client_key = options.client_key;
  settings.fallback = options.fallback;
  settings.toolchain = options.toolchain;
  settings.keep_paths = options.keep_paths;
  settings.allow_paths = options.allow_paths;
  return settings;
}

class Relay {
 public:
  // Returns when the program has ended.
  void Listen() {
    while (true) {
      SocketParcel parcel;
      if (TEMP_FAILURE_RETRY(recvmsg(STDIN_FILENO, &parcel.message, MSG_CMSG_CLOEXEC)) <= 0) return;
      const cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
      if (header == nullptr) continue;
      int socket = -1;
      std::memcpy(&socket, CMSG_DATA(header), sizeof socket);
      try {
        std::thread([this, owned = UniqueFd(socket)] { Converse(owned.get()); }).detach();
      } catch (const std::system_error&) {
        // The socket has closed, which tells the program.
        continue;
      }
    }
  }

 private:
  void Converse(int socket) {
    RelayGreeting greeting;
    if (!DecodeFields(ReceiveFrame(socket, kEndlessPatience).value_or(""), greeting)) return;
    const std::shared_ptr<Connection> connection = ConnectionOf(greeting);
    while (const std::optional<std::string> request = ReceiveFrame(socket, kEndlessPatience)) {
      RelayReply reply = RelayBuild(*request, *connection, blobs_);
      reply.notices = PendingNotices::Take();
      if (!SendReply(socket, std::move(reply))) return;
    }
  }

  std::shared_ptr<Connection> ConnectionOf(const RelayGreeting& greeting) {
    const absl::MutexLock lock(&mutex_);
    std::erase_if(connections_, [](const auto& known) { return known.second.expired(); });
    std::shared_ptr<Connection> connection = connections_[greeting.client].lock();
    if (!connection) connection = std::make_shared<Connection>(SettingsOf(greeting.options));
    connections_[greeting.client] = connection;
    return connection;
  }

  LabelledBlobs blobs_;
  absl::Mutex mutex_;
  std::map<uint64_t, std::weak_ptr<Connection>> connections_ ABSL_GUARDED_BY(mutex_);
};

// A pipe or a lock of the program's must not stay open here, nor its signals be blocked.
void DropInheritance() {
  std::vector<int> descriptors;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/fd", ignored)) {
    int fd = 0;
    if (absl::SimpleAtoi(entry.path().filename().native(), &fd) && fd > STDERR_FILENO) {
      descriptors.push_back(fd);
    }
  }
  for (const int fd : descriptors) close(fd);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  std::signal(SIGPIPE, SIG_IGN);
  setsid();
}

int Main(int argc, char** argv) {
  if (argc != 2 || std::strcmp(argv[1], kRelayVersion) != 0) {
    std::fputs("it serves only the libcubind.so of its own release, which starts it\n", stderr);
    return 2;
  }
  DropInheritance();
  NameClientAfter(getppid());
  // So the program has no child that it did not make, and that its wait() would wait for.
  const pid_t relay = fork();
  if (relay < 0) std::perror("fork");
  if (relay != 0) _exit(relay > 0 && WriteAll(STDIN_FILENO, {"", 1}) ? 0 : 1);
  const UniqueFd nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere.get(), stream);
  const PendingNotices notices;
  Relay server;
  server.Listen();
  _exit(0);  // Threads may still be waiting for a server.
}

}  // namespace
}  // namespace cubind

int main(int argc, char** argv) { return cubind::Main(argc, argv); }
