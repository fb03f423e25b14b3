#include "client/library/relay_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <mutex>

#include "base/plain/frame_socket.h"
#include "base/plain/installation.h"
#include "base/plain/library_folders.h"
#include "base/plain/strings.h"
#include "client/library/relay_protocol.h"

namespace cubind {
namespace {

struct SocketPair {
  std::unique_ptr<Socket> near;
  std::unique_ptr<Socket> far;
};

// Neither end is a standard stream, to which a program that has closed its own would write.
SocketPair MakeSocketPair() {
  int ends[2] = {-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
  for (int& end : ends) {
    if (end >= 0 && end <= STDERR_FILENO) end = fcntl(Socket(end).get(), F_DUPFD_CLOEXEC, 3);
  }
  const int error = errno;
  SocketPair pair{std::make_unique<Socket>(ends[0]), std::make_unique<Socket>(ends[1])};
  if (ends[0] >= 0 && ends[1] >= 0) return pair;
  throw Error(ErrorCode::kUnavailable, Concat("cannot make a socket: ", std::strerror(error)));
}

std::vector<std::string> RelayEnvironment(const std::vector<std::string>& library_folders) {
  std::vector<std::string> variables = {
      Concat(kLibraryFoldersVariable, "=", Join(library_folders, ":"))};
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view name = std::string_view(*entry).substr(0, std::strcspn(*entry, "="));
    // While the environment names a `cubind run`, its shim would put itself back.
    if (name != "LD_PRELOAD" && name != "LD_AUDIT" && !name.starts_with("CUBIND_RUN_") &&
        name != kLibraryFoldersVariable) {
      variables.emplace_back(*entry);
    }
  }
  return variables;
}

pid_t SpawnRelay(const std::vector<std::string>& environment, int socket) {
  const std::optional<std::string> program = LookForInstalledFile(kRelayPath);
  if (!program) throw Error(ErrorCode::kUnavailable, NotInstalled(kRelayPath));
  const char* arguments[] = {program->c_str(), kRelayVersion, nullptr};
  std::vector<const char*> variables(environment.size() + 1);
  std::ranges::transform(environment, variables.begin(), &std::string::c_str);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_adddup2(&actions, socket, stream);
  }
  pid_t process = 0;
  const int error =
      posix_spawn(&process, program->c_str(), &actions, nullptr, const_cast<char**>(arguments),
                  const_cast<char**>(variables.data()));
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return process;
  throw Error(ErrorCode::kUnavailable,
              Concat("cannot start ", *program, ": ", std::strerror(error)));
}

}  // namespace

Socket::~Socket() { close(fd_); }

std::string WorkingDirectory() {
  std::error_code error;
  const std::string folder = std::filesystem::current_path(error);
  return error ? "/dev/null" : folder;
}

std::shared_ptr<RelayProcess> RelayProcess::Get(const std::vector<std::string>& library_folders) {
  // Never destroyed, since a static Client may be used while the program exits.
  static auto& mutex = *new std::mutex;
  static auto& latest = *new std::shared_ptr<RelayProcess>;
  std::vector<std::string> environment = RelayEnvironment(library_folders);
  const std::lock_guard lock(mutex);
  if (!latest || latest->environment_ != environment || !latest->CanActForProgram() ||
      latest->working_directory_ != WorkingDirectory() || latest->HasEnded()) {
    latest.reset(new RelayProcess(std::move(environment)));
  }
  return latest;
}

RelayProcess::RelayProcess(std::vector<std::string> environment)
    : environment_(std::move(environment)), working_directory_(WorkingDirectory()) {
  SocketPair pair = MakeSocketPair();
  const pid_t starter = SpawnRelay(environment_, pair.far->get());
  // The starter has had its say when it ends. Waiting for the socket's end instead would wait for
  // any child that another thread has just forked.
  while (waitpid(starter, nullptr, 0) < 0 && errno == EINTR) {
  }
  char said[4096];
  const ssize_t count = recv(pair.near->get(), said, sizeof said, MSG_DONTWAIT);
  const std::string_view words(said, std::max<ssize_t>(count, 0));
  if (!words.ends_with('\0')) {
    throw Error(ErrorCode::kUnavailable, Concat("cubind-relay ended as it started",
                                                words.empty() ? "" : ": ", Trimmed(words)));
  }
  control_ = std::move(pair.near);
}

std::string RelayProcess::Standing() { return Concat(FileSystemView(), geteuid()); }

bool RelayProcess::HasEnded() const {
  pollfd event{control_->get(), POLLRDHUP, 0};
  return poll(&event, 1, 0) > 0;
}

std::unique_ptr<Socket> RelayProcess::Connect() const {
  SocketPair pair = MakeSocketPair();
  SocketParcel parcel;
  cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
  *header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  const int far = pair.far->get();
  std::memcpy(CMSG_DATA(header), &far, sizeof far);
  if (TEMP_FAILURE_RETRY(sendmsg(control_->get(), &parcel.message, MSG_NOSIGNAL)) != 1) {
    return nullptr;
  }
  return std::move(pair.near);
}

}  // namespace cubind
