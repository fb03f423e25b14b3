#include "client/own_daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/cache_folder.h"
#include "base/file.h"
#include "base/install_paths.h"
#include "base/socket_path.h"
#include "base/spawn.h"
#include "base/status.h"

namespace cubind {
namespace {

constexpr int kPollPeriodMs = 50;

std::vector<std::string> DaemonEnvironment() {
  std::vector<std::string> variables = CurrentEnvironment();
  std::erase_if(variables, [](const std::string& variable) {
    return absl::StartsWith(variable, "LD_PRELOAD=") || absl::StartsWith(variable, "LD_AUDIT=") ||
           absl::StartsWith(variable, "CUBIND_TOKEN=");
  });
  return variables;
}

// The daemon closes its standard error once it is ready, and says there why if it cannot start.
// A child that another thread forks may hold the pipe open, so the socket is watched too.
std::string ReadUntilReady(const UniqueFd& pipe, const std::string& socket) {
  std::string text;
  while (true) {
    pollfd event{.fd = pipe.get(), .events = POLLIN};
    if (poll(&event, 1, kPollPeriodMs) <= 0) {
      if (IsListening(socket)) return text;
      continue;
    }
    char buffer[4096];
    const ssize_t count = read(pipe.get(), buffer, sizeof buffer);
    if (count == 0 || (count < 0 && errno != EINTR)) return text;
    if (count > 0) text.append(buffer, count);
  }
}

absl::Status StartDaemon(const std::string& folder, const std::string& socket) {
  CUBIND_ASSIGN_OR_RETURN(const std::string program,
                          FindInstalledFile("libexec/cubind/cubind-daemon"));
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoStatus(absl::StatusCode::kInternal, "pipe");
  const UniqueFd reader(ends[0]);
  UniqueFd writer(ends[1]);
  CUBIND_ASSIGN_OR_RETURN(
      const pid_t starter,
      Spawn({.program = program,
             .arguments = {program, "serve", "--on-demand", "--cache-dir", folder},
             .environment = DaemonEnvironment(),
             .error = writer.get()}));
  writer = UniqueFd();
  const std::string complaint = ReadUntilReady(reader, socket);
  int wait_status = 0;
  while (waitpid(starter, &wait_status, 0) < 0 && errno == EINTR) {
  }
  if (IsListening(socket)) return absl::OkStatus();
  const absl::string_view reason =
      absl::StripPrefix(absl::StripAsciiWhitespace(complaint), "cubind serve: ");
  if (reason.empty()) {
    return absl::UnavailableError("the daemon ended as it started; see " + folder + "/daemon.log");
  }
  const bool is_bad_variable = WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == 2;
  return {is_bad_variable ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kUnavailable,
          "cannot start the daemon: " + std::string(reason)};
}

}  // namespace

absl::StatusOr<Address> FindOwnDaemon(bool start) {
  CUBIND_ASSIGN_OR_RETURN(const std::string folder, OwnCacheFolder());
  const Address address{.path = PrivateSocketOf(folder)};
  if (IsListening(address.path)) return address;
  if (!start) return absl::NotFoundError("no daemon is running for " + folder);

  // The daemon's own lock admits one. This one spares the other clients from starting theirs.
  CUBIND_RETURN_IF_ERROR(MakePrivateFolder(folder + "/run"));
  const UniqueFd lock(open((folder + "/run").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  while (flock(lock.get(), LOCK_EX) != 0 && errno == EINTR) {
  }
  const absl::Cleanup unlock = [&] { flock(lock.get(), LOCK_UN); };
  if (!IsListening(address.path)) CUBIND_RETURN_IF_ERROR(StartDaemon(folder, address.path));
  return address;
}

void AwaitExit(const v1::Description& daemon) {
  const UniqueFd folder(open(daemon.cache_folder().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // The process counts too, since the next daemon may take the folder before this sees it free.
  while (flock(folder.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
         kill(static_cast<pid_t>(daemon.process_id()), 0) == 0) {
    absl::SleepFor(absl::Milliseconds(5));
  }
}

}  // namespace cubind
