#include "client/connection.h"

#include <sstream>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "base/file.h"
#include "base/status.h"
#include "client/build_call.h"
#include "client/own_daemon.h"
#include "client/transport.h"

namespace cubind {
namespace {

constexpr int kMaxAttempts = 5;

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

  bool uses_own_daemon() const { return settings_.server.empty(); }

  absl::StatusOr<std::vector<v1::Result>> Build(const BuildSpec& spec) {
    for (int attempt = 1;; ++attempt) {
      auto results = Call([&](Transport& transport) {
        return BuildCall(spec, settings_, uses_own_daemon(), files_, lists_).Run(transport);
      });
      if (!absl::IsAborted(results.status()) || attempt == kMaxAttempts) return results;
    }
  }

  // Calls `body` with a transport, and again with a new one if the server went away: every RPC
  // is safe to repeat.
  template <typename Body>
  std::invoke_result_t<Body, Transport&> Call(Body body, bool start_daemon = true) {
    for (int attempt = 1;; ++attempt) {
      bool is_new = false;
      CUBIND_ASSIGN_OR_RETURN(const auto transport, Connect(start_daemon, is_new));
      auto result = body(*transport);
      if (!absl::IsUnavailable(StatusOf(result))) return result;
      Disconnect(transport);
      const bool may_recover = uses_own_daemon() || !is_new || MachineIsOverloaded();
      if (!may_recover || attempt == kMaxAttempts) return result;
    }
  }

 private:
  static const absl::Status& StatusOf(const absl::Status& status) { return status; }
  template <typename T>
  static const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
    return result.status();
  }

  absl::StatusOr<std::shared_ptr<Transport>> Connect(bool start_daemon, bool& is_new) {
    if (Transport::IsForkedChild()) {
      return absl::FailedPreconditionError(
          "cubind cannot be used in a process that was forked after its parent had used it; fork "
          "earlier, or start the child with exec");
    }
    const absl::MutexLock lock(&mutex_);
    is_new = transport_ == nullptr;
    if (is_new) {
      CUBIND_ASSIGN_OR_RETURN(const Address address, uses_own_daemon()
                                                         ? FindOwnDaemon(start_daemon)
                                                         : Address::Parse(settings_.server));
      CUBIND_ASSIGN_OR_RETURN(transport_, Transport::Open(address, settings_));
    }
    return transport_;
  }

  void Disconnect(const std::shared_ptr<Transport>& transport) {
    const absl::MutexLock lock(&mutex_);
    if (transport_ == transport) transport_.reset();
  }

  const Settings settings_;
  FileMemory files_;
  ListMemory lists_;
  absl::Mutex mutex_;
  std::shared_ptr<Transport> transport_ ABSL_GUARDED_BY(mutex_);
};

Connection::Connection(Settings settings) : impl_(std::make_unique<Impl>(std::move(settings))) {}

Connection::~Connection() {
  // Destroying a channel there would wait for threads that the fork left behind.
  if (Transport::IsForkedChild()) std::ignore = impl_.release();
}

absl::StatusOr<std::vector<v1::Result>> Connection::Build(const BuildSpec& spec) {
  return impl_->Build(spec);
}

bool Connection::uses_own_daemon() const { return impl_->uses_own_daemon(); }

absl::StatusOr<v1::Stats> Connection::GetStats() {
  return impl_->Call([](Transport& transport) { return transport.GetStats(); });
}

absl::StatusOr<v1::Description> Connection::Describe() {
  return impl_->Call([](Transport& transport) { return transport.Describe(); });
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
  const auto stop = [](Transport& transport) -> absl::Status {
    CUBIND_ASSIGN_OR_RETURN(const v1::Description daemon, transport.Describe());
    CUBIND_RETURN_IF_ERROR(transport.Stop());
    AwaitExit(daemon);
    return absl::OkStatus();
  };
  const absl::Status status = impl_->Call(stop, /*start_daemon=*/false);
  if (status.ok() || absl::IsNotFound(status)) return status.ok();
  return status;
}

}  // namespace cubind
