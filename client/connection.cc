#include "client/connection.h"

#include <atomic>
#include <sstream>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "client/build_call.h"
#include "client/own_daemon.h"
#include "client/replica_set.h"
#include "client/transport.h"

namespace cubind {
namespace {

constexpr int kMaxAttempts = 5;
// How long the named server is left alone after it could not be reached.
constexpr absl::Duration kFallbackPeriod = absl::Seconds(30);

absl::Status CheckNotForked() {
  if (!Channel::IsForkedChild()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "cubind cannot be used in a process that was forked after its parent had used it; fork "
      "earlier, or start the child with exec");
}

// Then a server that seems slow to answer is more likely this process, slow to run.
bool MachineIsOverloaded() {
  std::istringstream fields(ReadFile("/proc/loadavg").value_or(""));
  std::string average;
  unsigned runnable = 0;
  fields >> average >> average >> average >> runnable;
  return runnable > 8 * std::thread::hardware_concurrency();
}

}  // namespace

class Connection::Impl {
 public:
  explicit Impl(Settings settings) : settings_(std::move(settings)) {}

  const Settings& settings() const { return settings_; }

  bool uses_own_daemon() const {
    return settings_.server.empty() || absl::GetCurrentTimeNanos() < fallen_back_until_ns_;
  }

  absl::StatusOr<std::vector<v1::Result>> Build(const BuildSpec& spec) {
    for (int attempt = 1;; ++attempt) {
      auto results = CallOrFallBack([&](Transport& transport, bool is_own_daemon) {
        return BuildCall(spec, settings_, is_own_daemon, files_, lists_).Run(transport);
      });
      if (!absl::IsAborted(results.status()) || attempt == kMaxAttempts) return results;
    }
  }

  // Calls `body` with a transport, and again with another if the server went away: every RPC
  // is safe to repeat.
  template <typename Body>
  std::invoke_result_t<Body, Transport&> Call(Body body, bool start_daemon = true) {
    return settings_.server.empty() ? CallOwnDaemon(body, start_daemon) : CallReplicas(body);
  }

  // The same for a call that the user's own daemon can answer instead. `body` is told which it is.
  template <typename Body>
  std::invoke_result_t<Body, Transport&, bool> CallOrFallBack(Body body) {
    const bool may_fall_back = settings_.fallback == "local";
    if (!may_fall_back && !settings_.fallback.empty()) {
      return absl::InvalidArgumentError(absl::StrCat("--fallback (CUBIND_FALLBACK) is '",
                                                     Printable(settings_.fallback),
                                                     "'; write 'local', or nothing"));
    }
    if (!uses_own_daemon()) {
      auto result = CallReplicas([&](Transport& transport) { return body(transport, false); });
      if (!may_fall_back || !absl::IsUnavailable(result.status())) return result;
      fallen_back_until_ns_ = absl::ToUnixNanos(absl::Now() + kFallbackPeriod);
    }
    return CallOwnDaemon([&](Transport& transport) { return body(transport, true); }, true);
  }

 private:
  static const absl::Status& StatusOf(const absl::Status& status) { return status; }
  template <typename T>
  static const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
    return result.status();
  }

  template <typename Body>
  std::invoke_result_t<Body, Transport&> CallReplicas(Body body) {
    CUBIND_RETURN_IF_ERROR(CheckNotForked());
    for (size_t attempt = 1;; ++attempt) {
      const absl::StatusOr<std::shared_ptr<Transport>> transport = replicas_.Pick();
      if (!transport.ok()) {
        if (attempt < kMaxAttempts && MachineIsOverloaded()) continue;
        return transport.status();
      }
      auto result = body(**transport);
      if (!absl::IsUnavailable(StatusOf(result))) return result;
      replicas_.ReportFailure(**transport);
      // Each replica's connection may have died unnoticed.
      if (attempt >= kMaxAttempts + replicas_.size()) return result;
    }
  }

  template <typename Body>
  std::invoke_result_t<Body, Transport&> CallOwnDaemon(Body body, bool start_daemon) {
    CUBIND_RETURN_IF_ERROR(CheckNotForked());
    for (int attempt = 1;; ++attempt) {
      CUBIND_ASSIGN_OR_RETURN(const auto transport, ConnectToOwnDaemon(start_daemon));
      auto result = body(*transport);
      if (!absl::IsUnavailable(StatusOf(result))) return result;
      const absl::MutexLock lock(&mutex_);
      if (own_daemon_ == transport) own_daemon_.reset();
      if (attempt == kMaxAttempts) return result;
    }
  }

  absl::StatusOr<std::shared_ptr<Transport>> ConnectToOwnDaemon(bool start_daemon) {
    const absl::MutexLock lock(&mutex_);
    if (!own_daemon_) {
      CUBIND_ASSIGN_OR_RETURN(const Address address, FindOwnDaemon(start_daemon));
      // The token and the certificates are another server's.
      CUBIND_ASSIGN_OR_RETURN(own_daemon_, Transport::Open(address, Settings()));
    }
    return own_daemon_;
  }

  const Settings settings_;
  FileMemory files_;
  ListMemory lists_;
  ReplicaSet replicas_{settings_};
  std::atomic<int64_t> fallen_back_until_ns_ = 0;
  absl::Mutex mutex_;
  std::shared_ptr<Transport> own_daemon_ ABSL_GUARDED_BY(mutex_);
};

Connection::Connection(Settings settings) : impl_(std::make_unique<Impl>(std::move(settings))) {}

Connection::~Connection() {
  // Destroying a channel there would wait for threads that the fork left behind.
  if (Channel::IsForkedChild()) std::ignore = impl_.release();
}

absl::StatusOr<std::vector<v1::Result>> Connection::Build(const BuildSpec& spec) {
  return impl_->Build(spec);
}

bool Connection::uses_own_daemon() const { return impl_->uses_own_daemon(); }

absl::StatusOr<v1::Stats> Connection::GetStats() {
  return impl_->Call([](Transport& transport) { return transport.GetStats(); });
}

absl::StatusOr<v1::Description> Connection::Describe() {
  return impl_->CallOrFallBack([](Transport& transport, bool) { return transport.Describe(); });
}

absl::StatusOr<v1::ExplainResponse> Connection::Explain(const v1::ExplainRequest& request) {
  return impl_->Call([&](Transport& transport) { return transport.Explain(request); });
}

absl::Status Connection::Warm(const v1::WarmRequest& request,
                              const std::function<void(const v1::WarmProgress&)>& report) {
  return impl_->Call([&](Transport& transport) { return transport.Warm(request, report); });
}

absl::StatusOr<v1::ClearResponse> Connection::Clear() {
  return impl_->Call([](Transport& transport) { return transport.Clear(); });
}

absl::StatusOr<bool> Connection::Stop() {
  v1::Description daemon;
  bool is_local = false;
  const auto stop = [&](Transport& transport) -> absl::Status {
    CUBIND_ASSIGN_OR_RETURN(daemon, transport.Describe());
    is_local = transport.endpoint().address.IsLocal();
    return transport.Stop();
  };
  // On a connection of its own, closed before the wait: the daemon waits for those that are open.
  const absl::Status status = Impl(impl_->settings()).Call(stop, /*start_daemon=*/false);
  if (status.ok() && is_local) AwaitExit(daemon);
  if (status.ok() || absl::IsNotFound(status)) return status.ok();
  return status;
}

}  // namespace cubind
