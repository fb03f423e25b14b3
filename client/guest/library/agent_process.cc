#include "client/guest/library/agent_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <mutex>

#include "base/plain/frame_socket.h"
#include "base/plain/installation.h"
#include "base/plain/library_folders.h"
#include "base/plain/strings.h"
#include "client/wire/library_messages.h"
#include "client/wire/run.h"

namespace cubind {
namespace {

struct SocketPair {
  UniqueFd near;
  UniqueFd far;
};

// Neither end is a standard stream, to which a program that has closed its own would write.
SocketPair MakeSocketPair() {
  int ends[2] = {-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
  for (int& end : ends) {
    if (end >= 0 && end <= STDERR_FILENO) end = fcntl(UniqueFd(end).get(), F_DUPFD_CLOEXEC, 3);
  }
  SocketPair pair{UniqueFd(ends[0]), UniqueFd(ends[1])};
  if (pair.near.valid() && pair.far.valid()) return pair;
  throw Error(ErrorCode::kUnavailable, Concat("cannot make a socket: ", std::strerror(errno)));
}

std::vector<std::string> AgentEnvironment(const std::vector<std::string>& library_folders) {
  const std::string folders = Concat(kLibraryFoldersVariable, "=");
  std::vector<std::string> variables = CurrentEnvironment();
  std::erase_if(variables,
                [&](const auto& each) { return MakesGuest(each) || each.starts_with(folders); });
  variables.push_back(folders + Join(library_folders, ":"));
  return variables;
}

pid_t SpawnAgent(const std::vector<std::string>& environment, int socket) {
  const std::optional<std::string> program = LookForInstalledFile(kAgentPath);
  if (!program) throw Error(ErrorCode::kUnavailable, NotInstalled(kAgentPath));
  const std::string arguments[] = {*program, kLibraryArgument, Concat(kWireFormat)};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_adddup2(&actions, socket, stream);
  }
  pid_t process = 0;
  const int error = posix_spawn(&process, program->c_str(), &actions, nullptr,
                                CStrings(arguments).data(), CStrings(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return process;
  throw Error(ErrorCode::kUnavailable,
              Concat("cannot start ", *program, ": ", std::strerror(error)));
}

}  // namespace

std::string WorkingDirectory() {
  const std::string folder = CurrentFolder();
  return folder.empty() ? "/dev/null" : folder;
}

std::shared_ptr<AgentProcess> AgentProcess::Get(const std::vector<std::string>& library_folders) {
  // Never destroyed, since a static Client may be used while the program exits.
  static auto& mutex = *new std::mutex;
  static auto& latest = *new std::shared_ptr<AgentProcess>;
  std::vector<std::string> environment = AgentEnvironment(library_folders);
  const std::lock_guard lock(mutex);
  if (!latest || latest->environment_ != environment || !latest->CanActForProgram() ||
      latest->working_directory_ != WorkingDirectory() || latest->HasEnded()) {
    latest.reset(new AgentProcess(std::move(environment)));
  }
  return latest;
}

AgentProcess::AgentProcess(std::vector<std::string> environment)
    : environment_(std::move(environment)), working_directory_(WorkingDirectory()) {
  SocketPair pair = MakeSocketPair();
  const pid_t starter = SpawnAgent(environment_, pair.far.get());
  // The starter has had its say when it ends. Waiting for the socket's end instead would wait for
  // any child that another thread has just forked.
  while (waitpid(starter, nullptr, 0) < 0 && errno == EINTR) {
  }
  char said[4096];
  const ssize_t count = recv(pair.near.get(), said, sizeof said, MSG_DONTWAIT);
  const std::string_view words(said, std::max<ssize_t>(count, 0));
  if (!words.ends_with('\0')) {
    throw Error(ErrorCode::kUnavailable, Concat("cubind-agent ended as it started",
                                                words.empty() ? "" : ": ", Trimmed(words)));
  }
  control_ = std::move(pair.near);
}

std::string AgentProcess::Standing() { return Concat(FileSystemView(), geteuid()); }

bool AgentProcess::HasEnded() const {
  pollfd event{control_.get(), POLLRDHUP, 0};
  return poll(&event, 1, 0) > 0;
}

UniqueFd AgentProcess::Connect() const {
  SocketPair pair = MakeSocketPair();
  char byte = 0;
  iovec part{&byte, 1};
  const ssize_t sent =
      TEMP_FAILURE_RETRY(SendWithDescriptor(control_.get(), {&part, 1}, pair.far.get()));
  return sent == 1 ? std::move(pair.near) : UniqueFd();
}

}  // namespace cubind
