#include "server/daemon/daemon.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "base/log.h"
#include "base/os/cache_folder.h"
#include "base/os/hard_limits.h"
#include "base/os/writers.h"
#include "base/version.h"
#include "server/daemon/machine.h"
#include "server/daemon/open_tiers.h"
#include "server/rpc/metrics.h"

namespace cubind {
namespace {

constexpr absl::Duration kTick = absl::Milliseconds(200);
// How long to wait for another daemon that is on its way in or out.
constexpr absl::Duration kOperatorPatience = absl::Seconds(1);
constexpr absl::Duration kOnDemandPatience = absl::Seconds(20);

absl::StatusOr<std::string> ResolveCacheFolder(Config& config) {
  const std::string& named = config.cache_folder;
  const bool is_unshared = config.is_cache_folder_unshared;
  // The client that starts a daemon has made this choice.
  if (named.empty() || (!config.on_demand && !is_unshared && WouldBeOnNetwork(named))) {
    CUBIND_ASSIGN_OR_RETURN(const CacheFolders folders, CacheFolders::Choose(named, is_unshared));
    if (!folders.detour.empty()) LogWarning(folders.detour);
    config.read_only_folder = folders.read_only;
    config.shared_cache.network_folder = folders.network;
    return folders.own;
  }
  CUBIND_RETURN_IF_ERROR(MakePrivateFolder(named));
  // Anyone else is kept out by the files' modes.
  if (const std::optional<uid_t> owner = OtherOwnerOfCache(named); owner && geteuid() == 0) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the cache in ", named, " belongs to user ", *owner,
        ", who could not open what root adds; run as that user, or name another --cache-dir"));
  }
  CUBIND_RETURN_IF_ERROR(CheckModesIn(named + "/db"));
  return RealPath(named).value_or(named);
}

// As by an upgrade. The kernel answers this without asking the file system.
bool IsOwnProgramGone() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).string().ends_with(" (deleted)");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(Config config) {
  auto daemon = std::make_unique<Daemon>();
  CUBIND_ASSIGN_OR_RETURN(daemon->security_, Security::Load(config));
  CUBIND_ASSIGN_OR_RETURN(config.cache_folder, ResolveCacheFolder(config));
  if (config.workers == 0) config.workers = DefaultWorkerCount(config.limits.job_memory);
  if (!config.pch_memory) config.pch_memory = DefaultPchMemory();
  daemon->config_ = config;
  CUBIND_RETURN_IF_ERROR(
      daemon->LockCacheFolder(config.on_demand ? kOnDemandPatience : kOperatorPatience));
  if (config.on_demand) LogToFile(config.cache_folder + "/daemon.log");
  // First, so that a slow start is not taken for a dead daemon.
  if (config.http) CUBIND_RETURN_IF_ERROR(daemon->ServeHttp(*config.http));
  // RocksDB's opening is mostly waiting for the disk.
  std::jthread preparing(&Listener::Prepare);
  CUBIND_ASSIGN_OR_RETURN(std::unique_ptr<Tiers> tiers, OpenTiers(config));
  preparing.join();
  CUBIND_ASSIGN_OR_RETURN(daemon->service_, Service::Start(config, std::move(tiers)));

  // An operator's daemon can do without it, as it must in a read-only folder.
  if (const absl::Status status = daemon->ListenPrivately(); !status.ok()) {
    if (config.listen.empty()) {
      CUBIND_RETURN_IF_ERROR(CheckInodes(config.cache_folder));
      return status;
    }
    LogWarning(status.message());
  }
  for (const Address& address : config.listen) {
    if (address.path != PrivateSocketOf(config.cache_folder))
      CUBIND_RETURN_IF_ERROR(daemon->Listen(address));
  }
  // gRPC goes on without a thread that it could not start, and hangs later.
  CUBIND_RETURN_IF_ERROR(CheckRoomToRun());
  daemon->has_started_ = true;
  LogInfo(absl::StrCat("cubind ", Version(), " is ready, with ", config.workers,
                       " workers and its cache in ", config.cache_folder));
  return daemon;
}

void Daemon::Run() {
  while (!lifecycle_.AwaitStop(kTick)) {
    if (lifecycle_.IdleTime() >= config_.idle_timeout || !RestoreSockets())
      lifecycle_.RequestStop();
    // The next client starts the version that it came with.
    if (config_.on_demand && IsOwnProgramGone()) lifecycle_.RequestStop();
  }
  LogInfo("stopping");
  const absl::Time deadline = absl::Now() + config_.limits.job_timeout;
  std::vector<std::jthread> drains;
  Listener* own_users = nullptr;
  for (const std::unique_ptr<Listener>& listener : listeners_) {
    if (listener->address().path == PrivateSocketOf(config_.cache_folder)) {
      own_users = listener.get();
    } else {
      drains.emplace_back(&Listener::Drain, listener.get(), deadline);
    }
  }
  // No successor can start while we hold the folder, so its clients are served to the last. Those
  // who came late and are not done by then repeat their calls to the next daemon.
  while (lifecycle_.owes_answers() && absl::Now() < deadline) absl::SleepFor(absl::Milliseconds(5));
  if (own_users != nullptr) own_users->Drain(absl::Now() + Listener::kLastWords);
}

// The lock is on the folder itself, which works when it is read-only, and outlasts its emptying.
absl::Status Daemon::LockCacheFolder(absl::Duration patience) {
  const std::string& folder = config_.cache_folder;
  folder_lock_ = UniqueFd();
  folder_lock_ = UniqueFd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder_lock_.valid())
    return ErrnoStatus(absl::StatusCode::kUnavailable, "cannot open the cache folder " + folder);
  const absl::Time deadline = absl::Now() + patience;
  // Where the file system has no such lock, RocksDB's own still keeps a second daemon out.
  while (flock(folder_lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    const bool is_listening = IsListening(PrivateSocketOf(folder));
    if (is_listening || absl::Now() >= deadline) {
      return absl::AlreadyExistsError(absl::StrCat(
          "another daemon already holds the cache folder ", folder,
          is_listening
              ? "; stop it with `cubind stop`, or name another --cache-dir"
              : ", and does not answer: it is starting, stopping or suspended (see lslocks)"));
    }
    absl::SleepFor(absl::Milliseconds(20));
  }
  return absl::OkStatus();
}

absl::Status Daemon::ServeHttp(const Address& address) {
  CUBIND_ASSIGN_OR_RETURN(
      http_, HttpServer::Start(address, [this](absl::string_view path) { return PageAt(path); }));
  LogInfo(absl::StrCat("serving metrics and probes on http://", address.host, ":", http_->port()));
  return absl::OkStatus();
}

// Readiness does not depend on the shared cache, or its outage would take every replica along.
HttpServer::Page Daemon::PageAt(absl::string_view path) {
  constexpr char kUnavailable[] = "503 Service Unavailable";
  if (path != "/healthz" && path != "/readyz" && path != "/metrics") {
    return {"404 Not Found", "the pages are /metrics, /healthz and /readyz\n"};
  }
  if (const absl::Status room = CheckRoomForClient(); !room.ok() && path != "/metrics") {
    return {kUnavailable, absl::StrCat(room.message(), "\n")};
  }
  if (path == "/healthz") return {.body = "ok\n"};
  if (!has_started_) return {kUnavailable, "starting\n"};
  if (path == "/metrics") {
    return {.body = RenderMetrics(*service_),
            .content_type = "text/plain; version=0.0.4; charset=utf-8"};
  }
  if (lifecycle_.is_stopping()) return {kUnavailable, "stopping\n"};
  return {.body = "ok\n"};
}

absl::Status Daemon::ListenPrivately() {
  const std::string socket = PrivateSocketOf(config_.cache_folder);
  CUBIND_RETURN_IF_ERROR(MakePrivateFolder(config_.cache_folder + "/run"));
  // First, since a client asks as soon as the other listens. Clients can do without it.
  if (config_.on_demand) {
    lookups_ =
        LookupSocket::Start(LookupSocketBeside(socket), *service_, lifecycle_).value_or(nullptr);
  }
  return Listen({.path = socket});
}

absl::Status Daemon::Listen(const Address& address) {
  const bool is_private = address.path == PrivateSocketOf(config_.cache_folder);
  CUBIND_ASSIGN_OR_RETURN(
      std::unique_ptr<Listener> listener,
      Listener::Start(address, is_private ? std::nullopt : security_.socket_group, security_,
                      *service_, lifecycle_));
  LogInfo("listening on " + listener->address().ToString());
  listeners_.push_back(std::move(listener));
  return absl::OkStatus();
}

bool Daemon::RestoreSockets() {
  const auto lost = std::ranges::find_if(
      listeners_, [](const auto& listener) { return listener->IsUnreachable(); });
  if (lost != listeners_.end()) {
    // The next client starts a new one.
    if (config_.on_demand) return false;
    LogWarning((*lost)->address().ToString() + " was deleted; it comes back as soon as it can");
    lost_addresses_.push_back((*lost)->address());
    (*lost)->Drain(absl::Now() + config_.limits.job_timeout);
    listeners_.erase(lost);
  }
  bool has_successor = false;
  std::erase_if(lost_addresses_, [&](const Address& address) {
    const absl::Status status = ListenAgain(address);
    has_successor |= absl::IsAlreadyExists(status);
    return status.ok();
  });
  return !has_successor || !listeners_.empty();
}

absl::Status Daemon::ListenAgain(const Address& address) {
  if (address.path != PrivateSocketOf(config_.cache_folder)) return Listen(address);
  CUBIND_RETURN_IF_ERROR(MakePrivateFolder(config_.cache_folder));
  CUBIND_RETURN_IF_ERROR(LockCacheFolder(absl::ZeroDuration()));
  return ListenPrivately();
}

}  // namespace cubind
