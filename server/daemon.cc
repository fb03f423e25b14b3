#include "server/daemon.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <thread>

#include "base/cache_folder.h"
#include "base/log.h"
#include "base/version.h"
#include "server/machine.h"
#include "server/metrics.h"

namespace cubind {
namespace {

constexpr absl::Duration kTick = absl::Milliseconds(200);
// How long to wait for an earlier daemon that is on its way out.
constexpr absl::Duration kOperatorPatience = absl::Seconds(1);

absl::StatusOr<std::string> ResolveCacheFolder(const std::string& named) {
  if (named.empty()) return OwnCacheFolder();
  CUBIND_RETURN_IF_ERROR(MakePrivateFolder(named));
  return RealPath(named).value_or(named);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(Config config) {
  auto daemon = std::make_unique<Daemon>();
  CUBIND_ASSIGN_OR_RETURN(daemon->security_, Security::Load(config));
  CUBIND_ASSIGN_OR_RETURN(config.cache_folder, ResolveCacheFolder(config.cache_folder));
  if (config.workers == 0) config.workers = DefaultWorkerCount(config.limits.job_memory);
  daemon->config_ = config;
  CUBIND_RETURN_IF_ERROR(daemon->LockCacheFolder(
      config.on_demand ? config.limits.job_timeout + kOperatorPatience : kOperatorPatience));
  if (config.on_demand) LogToFile(config.cache_folder + "/daemon.log");
  // First, so that a slow start is not taken for a dead daemon.
  if (config.http) CUBIND_RETURN_IF_ERROR(daemon->ServeHttp(*config.http));
  CUBIND_ASSIGN_OR_RETURN(daemon->service_, Service::Start(config));

  // An operator's daemon can do without it, as it must in a read-only folder.
  if (const absl::Status status = daemon->ListenPrivately(); !status.ok()) {
    if (config.listen.empty()) return status;
    LogWarning(status.message());
  }
  for (const Address& address : config.listen) {
    if (address.path != PrivateSocketOf(config.cache_folder))
      CUBIND_RETURN_IF_ERROR(daemon->Listen(address));
  }
  daemon->has_started_ = true;
  LogInfo(absl::StrCat("cubind ", Version(), " is ready, with ", config.workers,
                       " workers and its cache in ", config.cache_folder));
  return daemon;
}

void Daemon::Run() {
  while (!lifecycle_.AwaitStop(kTick)) {
    if (lifecycle_.IdleTime() >= config_.idle_timeout || !RestoreSockets())
      lifecycle_.RequestStop();
  }
  LogInfo("stopping");
  const absl::Time deadline = absl::Now() + config_.limits.job_timeout;
  std::vector<std::jthread> drains;
  drains.reserve(listeners_.size());
  for (const std::unique_ptr<Listener>& listener : listeners_)
    drains.emplace_back(&Listener::Drain, listener.get(), deadline);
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
    if (absl::Now() >= deadline || IsListening(PrivateSocketOf(folder))) {
      return absl::AlreadyExistsError(
          absl::StrCat("another daemon already holds the cache folder ", folder,
                       "; stop it with `cubind stop`, or name another --cache-dir"));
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
  if (path == "/healthz") return {.body = "ok\n"};
  if (path != "/readyz" && path != "/metrics") {
    return {"404 Not Found", "the pages are /metrics, /healthz and /readyz\n"};
  }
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
