#include "base/os/spawn.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstdint>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "base/os/file.h"
#include "base/plain/strings.h"
#include "base/status.h"

namespace cubind {
namespace {

// It follows the standard streams.
constexpr int kProgramFd = 3;

struct ChildSetup {
  const char* path;
  char* const* arguments;
  char* const* environment;
  const char* working_directory;
  // What becomes its descriptors, from 0 on.
  absl::Span<const UniqueFd> files;
};

// Runs in the parent's memory, with all signals blocked. Returns the errno of what failed.
int BecomeProgram(const ChildSetup& setup) {
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  int next = 0;
  for (const UniqueFd& file : setup.files) {
    if (dup2(file.get(), next++) < 0) return errno;
  }
  CloseDescriptorsFrom(next);
  if (*setup.working_directory != '\0' && chdir(setup.working_directory) != 0) return errno;
  setsid();
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execve(setup.path, setup.arguments, setup.environment);
  return errno;
}

// posix_spawn can change the folder and close all descriptors only from glibc 2.34 on.
[[gnu::noinline]] pid_t StartChild(const ChildSetup& setup, volatile int& error) {
  // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork, bugprone-*)
  const pid_t process = vfork();
  if (process == 0) {
    error = BecomeProgram(setup);
    _exit(127);
  }
  // NOLINTEND(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork, bugprone-*)
  if (process < 0) error = errno;
  return process;
}

}  // namespace

void CloseDescriptorsFrom(int first) {
  if (syscall(__NR_close_range, first, ~0U, 0) == 0) return;
  // Kernels before 5.9 lack that call, and the limit on descriptors can be a billion.
  const UniqueFd folder(open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  alignas(dirent64) char entries[1024];
  for (int64_t size = 0;
       (size = syscall(SYS_getdents64, folder.get(), entries, sizeof entries)) > 0;) {
    for (int64_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries + at);
      int fd = -1;
      std::from_chars(entry->d_name, entry->d_name + std::strlen(entry->d_name), fd);
      if (fd >= first && fd != folder.get()) close(fd);
      at += entry->d_reclen;
    }
  }
}

absl::StatusOr<pid_t> Spawn(const SpawnRequest& request) {
  const std::string failure = "cannot start " + request.program;
  const bool has_file = request.program_file >= 0;
  const int given[] = {request.input, request.output, request.error, request.program_file};
  const UniqueFd nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  if (!nothing.valid()) return ErrnoStatus(absl::StatusCode::kUnavailable, failure);
  // The caller may hold these at low numbers, where they would be overwritten.
  std::vector<UniqueFd> files;
  for (const int fd : absl::MakeSpan(given, has_file ? kProgramFd + 1 : kProgramFd)) {
    const bool is_open = fcntl(fd, F_GETFD) >= 0;
    files.emplace_back(fcntl(is_open ? fd : nothing.get(), F_DUPFD_CLOEXEC, kProgramFd + 1));
    if (!files.back().valid()) return ErrnoStatus(absl::StatusCode::kUnavailable, failure);
  }
  const std::string path = has_file ? PathOfDescriptor(kProgramFd) : request.program;
  const std::vector<char*> arguments = CStrings(request.arguments);
  const std::vector<char*> environment = CStrings(request.environment);

  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  volatile int error = 0;
  const pid_t process = StartChild({path.c_str(), arguments.data(), environment.data(),
                                    request.working_directory.c_str(), files},
                                   error);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error == 0) return process;
  if (process > 0) waitpid(process, nullptr, 0);
  if (error == EAGAIN) {
    return absl::UnavailableError(absl::StrCat(
        "cannot start ", request.program,
        ": the limit on processes and threads (ulimit -u, or the container's) is reached"));
  }
  errno = error;
  return ErrnoStatus(absl::StatusCode::kUnavailable, failure);
}

char ProcessState(pid_t process) {
  const std::string fields = ReadFile(absl::StrCat("/proc/", process, "/stat")).value_or("");
  // The state follows the name, which may hold any character.
  const size_t name_end = fields.rfind(") ");
  return name_end == std::string::npos ? '\0' : fields[name_end + 2];
}

}  // namespace cubind
