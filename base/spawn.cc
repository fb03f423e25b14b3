#include "base/spawn.h"

#include <fcntl.h>
#include <spawn.h>

#include <cerrno>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "base/status.h"

namespace cubind {
namespace {

// It follows the standard streams.
constexpr int kProgramFd = 3;

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

absl::StatusOr<pid_t> Spawn(const SpawnRequest& request) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // The caller may hold these at low numbers, where they would be overwritten.
  std::vector<UniqueFd> copies;
  for (const int fd : {request.input, request.output, request.error, request.program_file}) {
    const int stream = static_cast<int>(copies.size());
    const UniqueFd& copy = copies.emplace_back(fcntl(fd, F_DUPFD_CLOEXEC, kProgramFd + 1));
    if (copy.valid()) {
      posix_spawn_file_actions_adddup2(&actions, copy.get(), stream);
    } else {
      posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
    }
  }
  const bool has_file = request.program_file >= 0;
  const std::string path = has_file ? absl::StrCat("/proc/self/fd/", kProgramFd) : request.program;
  posix_spawn_file_actions_addclosefrom_np(&actions, has_file ? kProgramFd + 1 : kProgramFd);
  if (!request.working_directory.empty()) {
    posix_spawn_file_actions_addchdir_np(&actions, request.working_directory.c_str());
  }

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t process = 0;
  const int error =
      posix_spawn(&process, path.c_str(), &actions, &attributes, Pointers(request.arguments).data(),
                  Pointers(request.environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return process;
  errno = error;
  return ErrnoStatus(absl::StatusCode::kUnavailable, "cannot start " + request.program);
}

std::vector<std::string> CurrentEnvironment() {
  std::vector<std::string> variables;
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  return variables;
}

}  // namespace cubind
