#include "client/agent/launch.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "absl/strings/match.h"
#include "base/os/file.h"
#include "base/os/install_paths.h"
#include "base/os/spawn.h"
#include "base/plain/environment.h"
#include "base/status.h"
#include "client/wire/run.h"
#include "client/wire/summary_gate.h"

namespace cubind::agent {
namespace {

absl::Status SystemError(absl::string_view what) {
  return ErrnoStatus(absl::StatusCode::kUnavailable, what);
}

absl::StatusOr<UniqueFd> Listen(std::string& name) {
  uint64_t random[2] = {};
  if (getrandom(random, sizeof random, 0) < 0) return SystemError("cannot name a socket");
  name = absl::StrCat("cubind-run-", absl::Hex(random[0]), absl::Hex(random[1]));
  const SocketAddress address(name);
  const UniqueFd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!listener.valid() || bind(listener.get(), address.get(), address.size) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return SystemError("cannot open a socket for the agent");
  }
  // Out of the way, in case the program is started with a standard stream closed.
  return UniqueFd(fcntl(listener.get(), F_DUPFD_CLOEXEC, kMissesFd + 1));
}

bool TellsAtEnd(const RunOptions& options) { return options.summary || !options.report.empty(); }

// The agent keeps none of the program's pipes open, and gets none of its terminal's signals.
[[noreturn]] void BecomeAgent(const std::string& path, pid_t program, const std::string& name,
                              int listener, const RunOptions& options) {
  const int misses = fcntl(options.misses_fd, F_DUPFD, kMissesFd + 1);
  dup2(listener, kListenerFd);
  if (dup2(misses, kMissesFd) < 0) close(kMissesFd);
  if (!TellsAtEnd(options) || dup2(STDERR_FILENO, kSummaryFd) < 0) close(kSummaryFd);
  CloseDescriptorsFrom(kMissesFd + 1);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    close(stream);
    open("/dev/null", O_RDWR);
  }
  const std::string outer = CountingRun();
  for (const char* variable : {"LD_PRELOAD", kSocketVariable, kSummaryVariable}) unsetenv(variable);
  std::string letters;
  if (options.summary) letters += kSummaryLetter;
  if (options.verify) letters += kVerifyLetter;
  if (options.spares_earlier_report) letters += kSparingLetter;
  execl(path.c_str(), path.c_str(), absl::StrCat(program).c_str(), name.c_str(), outer.c_str(),
        options.report.c_str(), letters.c_str(), nullptr);
  SummaryGate::Remove(name);
  _exit(1);
}

// For that, or for what it has made to be uploaded.
bool WaitsAtEnd(const RunOptions& options) {
  return TellsAtEnd(options) || !Environment("CUBIND_SHARED_CACHE").empty();
}

// The agent must not be the program's child, or a program that waits for all of its children
// would wait for ever. So a go-between starts it and leaves. It sends no SIGCHLD, which would stay
// pending in a program that is started with that signal blocked.
//
// But orphans go to a container's first process, or to a subreaper. There the go-between stays and
// takes them in, and wait() overlooks it, as it does every child that sends no signal.
absl::Status StartAgent(const std::string& path, const std::string& name, int listener,
                        const RunOptions& options) {
  const pid_t program = getpid();
  int is_subreaper = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
  const bool gets_orphans = program == 1 || is_subreaper != 0;
  // A process waits at the gate of its innermost run, also for the summary of an outer one.
  if (WaitsAtEnd(options) || Environment(kSummaryVariable) == absl::StrCat(program)) {
    SummaryGate::Create(name);
  }
  const auto between = static_cast<pid_t>(syscall(SYS_clone, 0, 0, 0, 0, 0));
  if (between < 0) {
    const absl::Status status = SystemError("cannot start the agent");
    SummaryGate::Remove(name);
    return status;
  }
  if (between == 0) {
    setsid();
    if (gets_orphans) prctl(PR_SET_CHILD_SUBREAPER, 1);
    const pid_t agent = fork();
    if (agent == 0) BecomeAgent(path, program, name, listener, options);
    if (agent < 0) SummaryGate::Remove(name);
    CloseDescriptorsFrom(0);
    while (gets_orphans && (wait(nullptr) > 0 || errno == EINTR)) {
    }
    _exit(0);
  }
  if (!gets_orphans) waitpid(between, nullptr, __WCLONE);
  return absl::OkStatus();
}

void AppendToVariable(const char* name, absl::string_view item) {
  const std::string list = Environment(name);
  if (absl::StrContains(list, item)) return;
  setenv(name, absl::StrCat(list, list.empty() ? "" : ":", item).c_str(), 1);
}

// The shim goes last, since a sanitizer's runtime that is preloaded must be first.
absl::Status Preload(const std::string& shim) {
  if (shim.find_first_of(":;") != std::string::npos) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot preload ", shim, "; install cubind in a path without ':' and ';'"));
  }
  // LD_PRELOAD cannot hold a space, but LD_LIBRARY_PATH can.
  const bool has_space = absl::StrContains(shim, ' ');
  if (has_space) AppendToVariable("LD_LIBRARY_PATH", FolderOf(shim));
  AppendToVariable("LD_PRELOAD", has_space ? FileNameOf(shim) : shim);
  // A program built with AddressSanitizer would refuse to start behind a preloaded library.
  AppendToVariable("ASAN_OPTIONS", "verify_asan_link_order=0");
  return absl::OkStatus();
}

}  // namespace

bool IsInRun() {
  const std::string name = Environment(kSocketVariable);
  const SocketAddress address(name);
  const UniqueFd probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  return !name.empty() &&
         (connect(probe.get(), address.get(), address.size) == 0 || errno == EAGAIN);
}

absl::Status PrepareRun(const RunOptions& options) {
  CUBIND_ASSIGN_OR_RETURN(const std::string shim,
                          FindInstalledFile(absl::StrCat("lib/cubind/", kShimFile)));
  CUBIND_ASSIGN_OR_RETURN(const std::string agent, FindInstalledFile(kAgentPath));
  std::string name;
  CUBIND_ASSIGN_OR_RETURN(const UniqueFd listener, Listen(name));
  CUBIND_RETURN_IF_ERROR(StartAgent(agent, name, listener.get(), options));
  // With it, the shim also reports the calls that it passes through by itself.
  if (WaitsAtEnd(options) || options.misses_fd >= 0 || !CountingRun().empty()) {
    setenv(kSummaryVariable, absl::StrCat(getpid()).c_str(), 1);
  } else {
    unsetenv(kSummaryVariable);
  }
  setenv(kSocketVariable, name.c_str(), 1);
  return Preload(shim);
}

}  // namespace cubind::agent
