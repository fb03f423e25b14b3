#include "client/dropin/launch.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "absl/strings/match.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/install_paths.h"
#include "base/status.h"
#include "client/dropin/frames.h"

namespace cubind::dropin {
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
    return SystemError("cannot open a socket for the helper");
  }
  // Out of the way, in case the program is started with a standard stream closed.
  return UniqueFd(fcntl(listener.get(), F_DUPFD_CLOEXEC, kSummaryFd + 1));
}

void CloseFrom(int first) {
  if (close_range(first, ~0U, 0) == 0) return;
  constexpr int kUsualLimit = 4096;  // Kernels before 5.9 lack close_range.
  for (int fd = first; fd < kUsualLimit; ++fd) close(fd);
}

// The helper keeps none of the program's pipes open, and gets none of its terminal's signals.
[[noreturn]] void BecomeHelper(const std::string& path, pid_t program, int listener,
                               const RunOptions& options) {
  dup2(listener, kListenerFd);
  if (!options.summary || dup2(STDERR_FILENO, kSummaryFd) < 0) close(kSummaryFd);
  CloseFrom(kSummaryFd + 1);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    close(stream);
    open("/dev/null", O_RDWR);
  }
  for (const char* variable : {"LD_PRELOAD", kSocketVariable, kSummaryVariable}) unsetenv(variable);
  execl(path.c_str(), path.c_str(), absl::StrCat(program).c_str(),
        options.verify ? kVerifyArgument : "serve", nullptr);
  _exit(1);
}

// The helper must not be the program's child, or a program that waits for all of its children
// would wait for ever. So a go-between starts it and leaves.
//
// But the orphans of a container go to its first process. There the go-between stays and takes
// them in, and is itself a child that signals nothing when it ends, which wait() overlooks.
absl::Status StartHelper(const std::string& path, int listener, const RunOptions& options) {
  const pid_t program = getpid();
  const bool is_init = program == 1;
  const auto between = is_init ? static_cast<pid_t>(syscall(SYS_clone, 0, 0, 0, 0, 0)) : fork();
  if (between < 0) return SystemError("cannot start the helper");
  if (between == 0) {
    setsid();
    if (is_init) prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (fork() == 0) BecomeHelper(path, program, listener, options);
    CloseFrom(0);
    while (is_init && (wait(nullptr) > 0 || errno == EINTR)) {
    }
    _exit(0);
  }
  if (!is_init) waitpid(between, nullptr, 0);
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

absl::Status PrepareRun(const RunOptions& options) {
  CUBIND_ASSIGN_OR_RETURN(const std::string shim,
                          FindInstalledFile("lib/cubind/libcubind-dropin.so"));
  CUBIND_ASSIGN_OR_RETURN(const std::string helper,
                          FindInstalledFile("libexec/cubind/cubind-run-helper"));
  std::string name;
  CUBIND_ASSIGN_OR_RETURN(const UniqueFd listener, Listen(name));
  CUBIND_RETURN_IF_ERROR(StartHelper(helper, listener.get(), options));
  setenv(kSocketVariable, name.c_str(), 1);
  if (options.summary) {
    setenv(kSummaryVariable, absl::StrCat(getpid()).c_str(), 1);
  } else {
    unsetenv(kSummaryVariable);
  }
  return Preload(shim);
}

}  // namespace cubind::dropin
