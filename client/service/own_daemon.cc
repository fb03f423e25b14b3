#include "client/service/own_daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/net/bucket_variables.h"
#include "base/net/socket_path.h"
#include "base/os/cache_folder.h"
#include "base/os/file.h"
#include "base/os/hard_limits.h"
#include "base/os/install_paths.h"
#include "base/os/spawn.h"
#include "base/plain/environment.h"
#include "base/status.h"
#include "client/service/notices.h"
#include "client/service/transport.h"
#include "client/wire/run.h"

namespace cubind {
namespace {

constexpr int kPollPeriodMs = 50;
constexpr absl::Duration kShortSleep = absl::Milliseconds(5);
// For the client whose turn it is, which may have been suspended.
constexpr absl::Duration kTurnPatience = absl::Seconds(3);
constexpr absl::Duration kStartTimeout = absl::Seconds(60);
// For a daemon that is being replaced to end by itself.
constexpr absl::Duration kStopPatience = absl::Seconds(1);

// What fits into gRPC's 8 KiB of metadata, as base 64.
constexpr size_t kMaxLayersSize = 5000;

// A file of variables that was saved with CRLF leaves a return at the end of each.
std::string AbsolutePath(absl::string_view path) {
  std::error_code ignored;
  path = absl::StripSuffix(path, "\r");
  return path.empty() ? "" : std::filesystem::absolute(std::string(path), ignored).string();
}

UniqueFd OpenFolder(const std::string& folder) {
  return UniqueFd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

bool IsLockedOut(const UniqueFd& file, int operation) {
  return flock(file.get(), operation | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

// The daemon's own lock admits one daemon. This one only spares the other clients from starting
// theirs, so none waits long for it.
class Turn {
 public:
  Turn(const std::string& folder, absl::FunctionRef<bool()> is_needless)
      : lock_(OpenFolder(folder + "/run")) {
    const absl::Time deadline = absl::Now() + kTurnPatience;
    while (IsLockedOut(lock_, LOCK_EX) && absl::Now() < deadline && !is_needless()) {
      absl::SleepFor(2 * kShortSleep);
    }
  }
  // A child that another thread forked may share the descriptor.
  ~Turn() { flock(lock_.get(), LOCK_UN); }

 private:
  const UniqueFd lock_;
};

absl::StatusOr<ucred> ListenerOn(const std::string& path) {
  CUBIND_ASSIGN_OR_RETURN(const SocketPath socket, SocketPath::Open(path));
  return socket.Probe();
}

bool IsOperators(pid_t daemon) {
  const absl::StatusOr<std::string> words = ReadFile(absl::StrCat("/proc/", daemon, "/cmdline"));
  return words.ok() && !words->empty() && !absl::StrContains(*words, "--on-demand");
}

std::vector<std::string> DaemonEnvironment() {
  std::vector<std::string> variables = CurrentEnvironment();
  std::erase_if(variables, [](const std::string& variable) {
    // A helper of the daemon's, as for a bucket's credentials, may be a Python.
    return MakesGuest(variable) || variable.starts_with("CUBIND_ENABLE=") ||
           variable.starts_with("CUBIND_TOKEN=");
  });
  return variables;
}

// The daemon closes its standard error once it is ready, and says there why if it cannot start.
// A child that another thread forks may hold the pipe open, so the socket is watched too.
std::string ReadUntilReady(const UniqueFd& pipe, const std::string& socket) {
  std::string text;
  // Polls are counted, so that the time for which a whole job was suspended is not.
  for (int64_t polls = kStartTimeout / absl::Milliseconds(kPollPeriodMs); polls > 0; --polls) {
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
  return "it is not ready after " + absl::FormatDuration(kStartTimeout);
}

absl::Status StartDaemon(const std::string& folder, const std::string& socket,
                         const std::function<void()>& meanwhile = {}) {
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
  if (meanwhile) meanwhile();
  const std::string complaint = ReadUntilReady(reader, socket);
  int wait_status = 0;
  while (waitpid(starter, &wait_status, 0) < 0 && errno == EINTR) {
  }
  if (IsListening(socket)) return absl::OkStatus();
  absl::string_view reason = absl::StripAsciiWhitespace(complaint);
  // A library's last words may come before the daemon's own.
  constexpr absl::string_view kPrefix = "cubind serve: ";
  if (const size_t own = reason.find(kPrefix); own != absl::string_view::npos) {
    reason.remove_prefix(own + kPrefix.size());
  }
  const std::string message = reason.empty()
                                  ? "the daemon ended as it started; see " + folder + "/daemon.log"
                                  : absl::StrCat("cannot start the daemon: ", reason);
  const bool is_bad_variable = WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == 2;
  if (is_bad_variable) return WithCause(absl::InvalidArgumentError(message), kFaultOfSetting);
  return HardLimits::OfThisProcess().Explain(absl::UnavailableError(message));
}

absl::Status StartUnlessRunning(const std::string& folder, const std::string& socket,
                                const std::function<void()>& meanwhile) {
  if (const absl::Status made = MakePrivateFolder(folder + "/run"); !made.ok()) {
    CUBIND_RETURN_IF_ERROR(CheckInodes(folder));
    return made;
  }
  const Turn turn(folder, [&] { return IsListening(socket); });
  return IsListening(socket) ? absl::OkStatus() : StartDaemon(folder, socket, meanwhile);
}

bool HasMark(const Address& address, const std::string& mark) {
  const absl::StatusOr<std::unique_ptr<Transport>> transport = Transport::OpenOwn(address);
  if (!transport.ok()) return false;
  (*transport)->GetStats().IgnoreError();
  return (*transport)->mark() == mark;
}

}  // namespace

absl::StatusOr<Address> FindOwnDaemon(bool start, const std::function<void()>& meanwhile) {
  CUBIND_ASSIGN_OR_RETURN(const std::string folder, OwnCacheFolder());
  const Address address{.path = PrivateSocketOf(folder)};
  absl::StatusOr<ucred> listener = ListenerOn(address.path);
  if (!listener.ok()) {
    if (!start) return absl::NotFoundError("no daemon is running for " + folder);
    CUBIND_RETURN_IF_ERROR(StartUnlessRunning(folder, address.path, meanwhile));
    listener = ListenerOn(address.path);
  }
  // One's own daemon is given any file that it asks for.
  if (listener.ok() && listener->uid != geteuid()) {
    return absl::PermissionDeniedError(absl::StrCat(
        "the daemon at ", address.ToString(), " belongs to user ", listener->uid,
        "; set CUBIND_CACHE_DIR to a folder of your own, or name that daemon in CUBIND_SERVER"));
  }
  return address;
}

std::vector<std::string> NamedPacks() {
  std::vector<std::string> paths =
      absl::StrSplit(Environment("CUBIND_PACKS"), ':', absl::SkipWhitespace());
  for (std::string& path : paths) path = AbsolutePath(path);
  return paths;
}

absl::StatusOr<std::string> OwnLayers() {
  CUBIND_ASSIGN_OR_RETURN(const CacheFolders folders, CacheFolders::OfThisUser());
  if (folders.is_surprise) Tell(folders.detour);
  v1::Layers layers;
  layers.set_read_only_folder(folders.read_only);
  for (const std::string& path : NamedPacks()) layers.add_packs(path);
  layers.set_network_folder(folders.network);
  const std::string shared = Environment("CUBIND_SHARED_CACHE");
  layers.set_shared_cache(PlainFolderIn(shared).value_or(shared));
  for (const std::string& variable : BucketVariablesFor(shared)) {
    layers.add_bucket_variables(variable);
  }
  layers.set_shared_cache_size(Environment("CUBIND_SHARED_CACHE_SIZE"));
  const auto file = [](const char* name) { return AbsolutePath(Environment(name)); };
  layers.set_signing_key(file("CUBIND_SIGNING_KEY"));
  layers.set_trusted_keys(file("CUBIND_TRUSTED_KEYS"));
  layers.set_shared_cache_secret_file(file("CUBIND_SHARED_CACHE_SECRET_FILE"));
  layers.set_shared_cache_password_file(file("CUBIND_SHARED_CACHE_PASSWORD_FILE"));
  layers.set_shared_cache_ca(file("CUBIND_SHARED_CACHE_CA"));
  layers.set_shared_cache_cert(file("CUBIND_SHARED_CACHE_CERT"));
  layers.set_shared_cache_key(file("CUBIND_SHARED_CACHE_KEY"));
  if (layers.ByteSizeLong() <= kMaxLayersSize) return layers.SerializeAsString();
  Tell(absl::StrCat("going on without CUBIND_PACKS: its paths are longer than ", kMaxLayersSize,
                    " bytes; name a folder of packs instead"));
  layers.clear_packs();
  return layers.SerializeAsString();
}

bool HostMayHaveResults() {
  if (!NamedPacks().empty() || !Environment("CUBIND_SHARED_CACHE").empty()) return true;
  const absl::StatusOr<CacheFolders> folders = CacheFolders::OfThisUser();
  return folders.ok() && (!folders->read_only.empty() || !folders->network.empty() ||
                          access((folders->own + "/db").c_str(), F_OK) == 0);
}

absl::Status ReplaceOwnDaemon(const std::string& mark) {
  CUBIND_ASSIGN_OR_RETURN(const std::string folder, OwnCacheFolder());
  const Address address{.path = PrivateSocketOf(folder)};
  // The old daemon's other clients, who would start one like it, wait for this turn to end.
  const Turn turn(folder, [] { return false; });
  const absl::StatusOr<ucred> old = ListenerOn(address.path);
  if (!old.ok() || IsOperators(old->pid) || !HasMark(address, mark)) return absl::OkStatus();
  if (const auto transport = Transport::Open(address, Settings()); transport.ok()) {
    (*transport)->Stop().IgnoreError();
  }
  const auto await_end = [&] {
    const absl::Time deadline = absl::Now() + kStopPatience;
    while (IsLockedOut(OpenFolder(folder), LOCK_SH)) {
      if (absl::Now() > deadline) return false;
      absl::SleepFor(kShortSleep);
    }
    return true;
  };
  // Its jobs could take minutes. What it has stored survives this.
  if (!await_end() && old->pid != 0 && kill(old->pid, SIGKILL) == 0) await_end();
  return StartDaemon(folder, address.path);
}

void AwaitExit(const v1::Description& daemon) {
  const UniqueFd folder = OpenFolder(daemon.cache_folder());
  const auto process = static_cast<pid_t>(daemon.process_id());
  // The process counts too, since the next daemon may take the folder before this sees it free.
  while (IsLockedOut(folder, LOCK_SH) && kill(process, 0) == 0 && ProcessState(process) != 'Z') {
    absl::SleepFor(kShortSleep);
  }
}

}  // namespace cubind
