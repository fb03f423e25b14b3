#include "client/service/connection.h"

#include <algorithm>
#include <atomic>
#include <random>
#include <sstream>
#include <thread>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "base/cuda/handed_library.h"
#include "base/net/daemon_mark.h"
#include "base/net/metadata_names.h"
#include "base/os/file.h"
#include "base/os/hard_limits.h"
#include "base/status.h"
#include "base/text.h"
#include "client/service/build_call.h"
#include "client/service/notices.h"
#include "client/service/own_daemon.h"
#include "client/service/replica_set.h"
#include "client/service/transport.h"

namespace cubind {
namespace {

constexpr int kMaxAttempts = 5;
// How long the named server is left alone after it could not be reached.
constexpr absl::Duration kFallbackPeriod = absl::Seconds(30);

// Then a server that seems slow to answer is more likely this process, slow to run.
bool MachineIsOverloaded() {
  std::istringstream fields(ReadFile("/proc/loadavg").value_or(""));
  std::string average;
  unsigned runnable = 0;
  fields >> average >> average >> average >> runnable;
  return runnable > 8 * std::thread::hardware_concurrency();
}

bool MayComeOfLimits(const absl::Status& status) {
  return !status.ok() && !absl::IsInvalidArgument(status) && !absl::IsOutOfRange(status);
}

// Whether a daemon that this process starts would do better. Where each has a limit that the other
// lacks, only a failure says so, or two clients would replace each other's daemon for ever.
bool AreInTheWay(const HardLimits& daemons, bool has_failed) {
  const HardLimits own = HardLimits::OfThisProcess();
  return daemons.HasTighterThan(own) && (has_failed || !own.HasTighterThan(daemons));
}

bool IsOfEarlierRelease(absl::string_view mark) {
  const auto generation = [](absl::string_view text) {
    int number = 0;
    return absl::SimpleAtoi(text.substr(0, text.find(' ')), &number) ? number : 0;
  };
  return generation(mark) < generation(kDaemonGeneration);
}

// A filter's span ends when the server reads it, and starting a daemon takes time.
template <typename Request>
Request Aged(Request request, absl::Time made) {
  if (const double span = request.filter().used_within_seconds(); span > 0) {
    request.mutable_filter()->set_used_within_seconds(span +
                                                      absl::ToDoubleSeconds(absl::Now() - made));
  }
  return request;
}

absl::StatusOr<v1::Description> DescribeBriefly(Transport& transport, bool /*is_own*/ = false) {
  v1::DescribeRequest request;
  request.set_brief(true);
  return transport.Call<v1::Description>("Describe", request);
}

// For an RPC that answers one request with a stream.
template <typename Piece>
absl::Status ForEachPiece(Transport& transport, const char* rpc, const AnyMessage& request,
                          absl::FunctionRef<absl::Status(Piece&)> take) {
  return transport.Converse(rpc, [&](RpcStream& stream) {
    stream.Write(request);
    stream.EndWrites();
    for (Piece piece; stream.Read(piece);) CUBIND_RETURN_IF_ERROR(take(piece));
    return absl::OkStatus();
  });
}

enum class Purpose { kBuild, kStop, kOther };

}  // namespace

class Connection::Impl {
 public:
  explicit Impl(Settings settings) : settings_(std::move(settings)) {}

  const Settings& settings() const { return settings_; }

  size_t CountReplicas() { return replicas_.size(); }

  bool uses_own_daemon() const {
    return settings_.server.empty() || absl::GetCurrentTimeNanos() < fallen_back_until_ns_;
  }

  absl::StatusOr<std::vector<v1::Result>> Build(const BuildSpec& spec) {
    const auto build = [&](Transport& transport, bool is_own_daemon) {
      return WithToolkits(is_own_daemon, spec.toolchain, [&](const Toolkits& toolkits) {
        return BuildOnce(
            {spec, settings_, is_own_daemon, files_, lists_, transport, toolkits, run_});
      });
    };
    const auto find_toolkits = [&] {
      toolkits_.For(WithPin(spec.toolchain, settings_)).IgnoreError();
    };
    for (int attempt = 1;; ++attempt) {
      auto results = CallOrFallBack(build, find_toolkits);
      if (!absl::IsAborted(results.status()) || attempt == kMaxAttempts) return results;
    }
  }

  // Calls `body` with a transport, and again with another if the server went away: every RPC
  // is safe to repeat.
  template <typename Body>
  std::invoke_result_t<Body, Transport&> Call(Body body, Purpose purpose = Purpose::kOther) {
    if (!settings_.server.empty()) return CallReplicas(body);
    return CallOwnDaemon(
        [&](Transport& transport) -> std::invoke_result_t<Body, Transport&> {
          // A daemon that must be replaced should not clear or warm first.
          if (!transport.mark()) CUBIND_RETURN_IF_ERROR(transport.GetStats().status());
          if (IsOutdated(transport)) return absl::AbortedError("the daemon is outdated");
          return body(transport);
        },
        purpose);
  }

  template <typename Response>
  absl::StatusOr<Response> Ask(const char* rpc, const AnyMessage& request) {
    return Call([&](Transport& transport) { return transport.Call<Response>(rpc, request); });
  }

  // As Call, for one that the user's own daemon can answer instead. `body` is told which it is.
  // `meanwhile` is called if that daemon has to start.
  template <typename Body>
  std::invoke_result_t<Body, Transport&, bool> CallOrFallBack(
      Body body, const std::function<void()>& meanwhile = {}) {
    const bool may_fall_back = settings_.fallback == "local";
    if (!may_fall_back && !settings_.fallback.empty()) {
      return WithCause(absl::InvalidArgumentError(absl::StrCat("--fallback (CUBIND_FALLBACK) is '",
                                                               Printable(settings_.fallback),
                                                               "'; write 'local', or nothing")),
                       kFaultOfSetting);
    }
    if (!uses_own_daemon()) {
      auto result = CallReplicas([&](Transport& transport) { return body(transport, false); });
      const absl::string_view why = result.status().message();
      const bool lacks_build = CauseOf(result.status()) == kNoToolchainFits;
      if (!may_fall_back || !(lacks_build || absl::IsUnavailable(result.status()))) return result;
      if (lacks_build)
        Tell(absl::StrCat("using your own daemon, since at ", settings_.server, " ", why));
      fallen_back_until_ns_ = absl::ToUnixNanos(absl::Now() + kFallbackPeriod);
    }
    return CallOwnDaemon([&](Transport& transport) { return body(transport, true); },
                         Purpose::kBuild, meanwhile);
  }

  // Calls `body` with this client's toolkits if the server is its own daemon, and else with none.
  template <typename Body>
  std::invoke_result_t<Body, const Toolkits&> WithToolkits(bool is_own_daemon,
                                                           const v1::ToolchainChoice& choice,
                                                           Body body) {
    if (!is_own_daemon) return body(Toolkits());
    CUBIND_ASSIGN_OR_RETURN(const auto toolkits, toolkits_.For(WithPin(choice, settings_)));
    auto result = body(*toolkits);
    if (CauseOf(StatusOf(result)) != kLibraryUnseen) return result;
    CUBIND_RETURN_IF_ERROR(OwnToolkits::HandOver(*toolkits));
    return body(*toolkits);
  }

 private:
  static absl::Status StatusOf(const absl::Status& status) { return status; }
  template <typename T>
  static const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
    return result.status();
  }

  template <typename Body>
  std::invoke_result_t<Body, Transport&> CallReplicas(Body body) {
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
  std::invoke_result_t<Body, Transport&> CallOwnDaemon(
      Body body, Purpose purpose, const std::function<void()>& meanwhile = {}) {
    bool may_replace = true;
    bool may_upgrade = true;
    for (int attempt = 1;; ++attempt) {
      CUBIND_ASSIGN_OR_RETURN(const auto transport, ConnectToOwnDaemon(purpose, meanwhile));
      auto result = body(*transport);
      const absl::Status status = StatusOf(result);
      if (absl::IsUnavailable(status)) {
        Forget(transport);
        if (attempt < kMaxAttempts) continue;
      }
      if (IsOutdated(*transport)) {
        // What it has answered may be a result that is no longer served.
        Forget(transport);
        if (std::exchange(may_upgrade, false)) {
          CUBIND_RETURN_IF_ERROR(ReplaceOwnDaemon(transport->mark().value_or("")));
        } else {
          keeps_outdated_daemon_ = true;
        }
        continue;
      }
      const std::string mark = transport->mark().value_or(kDaemonGeneration);
      if (mark == kDaemonGeneration) return result;

      const HardLimits limits = HardLimits::Parse(mark);
      const bool is_unfit =
          purpose == Purpose::kBuild && AreInTheWay(limits, MayComeOfLimits(status));
      if (is_unfit && std::exchange(may_replace, false)) {
        Forget(transport);
        const absl::Status replaced = ReplaceOwnDaemon(mark);
        if (status.ok()) return result;
        CUBIND_RETURN_IF_ERROR(replaced);
      } else if (!MayComeOfLimits(status)) {
        return result;
      } else {
        return limits.Explain(status);
      }
    }
  }

  absl::StatusOr<std::shared_ptr<Transport>> ConnectToOwnDaemon(
      Purpose purpose, const std::function<void()>& meanwhile) {
    const absl::MutexLock lock(&mutex_);
    if (!own_daemon_) {
      const bool is_stop = purpose == Purpose::kStop;
      CUBIND_ASSIGN_OR_RETURN(const Address address, FindOwnDaemon(/*start=*/!is_stop, meanwhile));
      CUBIND_ASSIGN_OR_RETURN(std::string layers, is_stop ? std::string() : OwnLayers());
      // Any release can be stopped.
      CUBIND_ASSIGN_OR_RETURN(own_daemon_, is_stop
                                               ? Transport::Open(address, Settings())
                                               : Transport::OpenOwn(address, std::move(layers)));
    }
    return own_daemon_;
  }

  bool IsOutdated(const Transport& own_daemon) const {
    return !keeps_outdated_daemon_ &&
           IsOfEarlierRelease(own_daemon.mark().value_or(kDaemonGeneration));
  }

  void Forget(const std::shared_ptr<Transport>& transport) {
    const absl::MutexLock lock(&mutex_);
    if (own_daemon_ == transport) own_daemon_.reset();
  }

  const Settings settings_;
  // Containers repeat their names and process ids.
  const std::string run_ = absl::StrCat(std::random_device()(), ".", std::random_device()());
  FileMemory files_;
  ListMemory lists_;
  OwnToolkits toolkits_;
  ReplicaSet replicas_{settings_};
  std::atomic<int64_t> fallen_back_until_ns_ = 0;
  // As it must an operator's.
  std::atomic<bool> keeps_outdated_daemon_ = false;
  absl::Mutex mutex_;
  std::shared_ptr<Transport> own_daemon_ ABSL_GUARDED_BY(mutex_);
};

Connection::Connection(Settings settings) : impl_(std::make_unique<Impl>(std::move(settings))) {}

Connection::~Connection() = default;

absl::StatusOr<std::vector<v1::Result>> Connection::Build(const BuildSpec& spec) {
  return impl_->Build(spec);
}

absl::StatusOr<Found> Connection::FindOrMake(const DepositSpec& spec) {
  return impl_->CallOrFallBack(
      [&](Transport& transport, bool) { return FindOrMakeOn(transport, spec); });
}

absl::Status Connection::Reject(const std::vector<std::string>& receipts) {
  v1::RejectRequest request;
  request.mutable_receipts()->Add(receipts.begin(), receipts.end());
  return impl_
      ->CallOrFallBack([&](Transport& transport, bool) {
        return transport.Call<v1::RejectResponse>("Reject", request);
      })
      .status();
}

absl::Status Connection::Flush() {
  CUBIND_RETURN_IF_ERROR(FindOwnDaemon(/*start=*/false).status());
  return impl_->Ask<v1::FlushResponse>("Flush", v1::FlushRequest()).status();
}

bool Connection::uses_own_daemon() const { return impl_->uses_own_daemon(); }

absl::StatusOr<v1::Stats> Connection::GetStats() {
  return impl_->Call([](Transport& transport) { return transport.GetStats(); });
}

absl::StatusOr<v1::Description> Connection::Describe() {
  return impl_->CallOrFallBack([&](Transport& transport, bool is_own_daemon) {
    return impl_->WithToolkits(is_own_daemon, {}, [&](const Toolkits& toolkits) {
      v1::DescribeRequest request;
      *request.mutable_toolkits() = toolkits;
      return transport.Call<v1::Description>("Describe", request);
    });
  });
}

absl::StatusOr<v1::SizeLimits> Connection::GetSizeLimits() {
  CUBIND_ASSIGN_OR_RETURN(const v1::Description server, impl_->CallOrFallBack(DescribeBriefly));
  return server.limits();
}

absl::StatusOr<v1::ExplainResponse> Connection::Explain(const v1::ExplainRequest& request) {
  // Each replica has its own log, and calls go to them in turn.
  std::vector<Endpoint> asked;
  v1::ExplainResponse all;
  const auto ask = [&](Transport& transport) -> absl::Status {
    if (std::ranges::count(asked, transport.endpoint()) > 0) return absl::OkStatus();
    CUBIND_ASSIGN_OR_RETURN(const auto part,
                            transport.Call<v1::ExplainResponse>("Explain", request));
    asked.push_back(transport.endpoint());
    all.MergeFrom(part);
    return absl::OkStatus();
  };
  CUBIND_RETURN_IF_ERROR(impl_->Call(ask));
  for (size_t i = 1; i < impl_->CountReplicas(); ++i) impl_->Call(ask).IgnoreError();
  return all;
}

absl::Status Connection::Warm(const v1::WarmRequest& request,
                              const std::function<void(const v1::WarmProgress&)>& report) {
  return impl_->Call([&](Transport& transport) {
    const bool is_own_daemon = impl_->settings().server.empty();
    return impl_->WithToolkits(is_own_daemon, request.toolchain(), [&](const Toolkits& toolkits) {
      v1::WarmRequest with_toolkits = request;
      *with_toolkits.mutable_toolkits() = toolkits;
      return ForEachPiece<v1::WarmProgress>(transport, "Warm", with_toolkits, [&](auto& step) {
        report(step);
        return absl::OkStatus();
      });
    });
  });
}

absl::StatusOr<v1::ListResponse> Connection::List(const v1::ListRequest& request) {
  const absl::Time start = absl::Now();
  return impl_->Call([&](Transport& transport) -> absl::StatusOr<v1::ListResponse> {
    v1::ListResponse all;
    const auto add = [&](v1::ListResponse& part) {
      all.MergeFrom(part);
      return absl::OkStatus();
    };
    CUBIND_RETURN_IF_ERROR(
        ForEachPiece<v1::ListResponse>(transport, "List", Aged(request, start), add));
    return all;
  });
}

absl::StatusOr<v1::ShowResponse> Connection::Show(const v1::ShowRequest& request) {
  return impl_->Ask<v1::ShowResponse>("Show", request);
}

absl::StatusOr<v1::RemoveResponse> Connection::Remove(const v1::RemoveRequest& request) {
  return impl_->Ask<v1::RemoveResponse>("Remove", request);
}

absl::StatusOr<v1::ExportResponse> Connection::Export(const v1::ExportRequest& request,
                                                      const PackSink& sink) {
  const absl::Time start = absl::Now();
  return impl_->Call([&](Transport& transport) -> absl::StatusOr<v1::ExportResponse> {
    v1::ExportResponse last;
    uint64_t offset = 0;
    const auto write = [&](v1::ExportResponse& piece) {
      last.Swap(&piece);
      return sink(std::exchange(offset, offset + last.data().size()), last.data());
    };
    CUBIND_RETURN_IF_ERROR(
        ForEachPiece<v1::ExportResponse>(transport, "Export", Aged(request, start), write));
    return last;
  });
}

absl::StatusOr<v1::ImportResponse> Connection::Import(const v1::ImportRequest& start,
                                                      const PackSource& source) {
  v1::ImportResponse response;
  const auto send = [&](RpcStream& stream) -> absl::Status {
    uint64_t offset = 0;
    for (v1::ImportRequest piece = start;; piece.Clear()) {
      CUBIND_ASSIGN_OR_RETURN(*piece.mutable_data(), source(offset));
      offset += piece.data().size();
      if (!stream.Write(piece) || piece.data().empty()) break;
    }
    stream.EndWrites();
    stream.Read(response);
    return absl::OkStatus();
  };
  CUBIND_RETURN_IF_ERROR(
      impl_->Call([&](Transport& transport) { return transport.Converse("Import", send); }));
  return response;
}

absl::StatusOr<v1::ClearResponse> Connection::Clear() {
  return impl_->Ask<v1::ClearResponse>("Clear", v1::ClearRequest());
}

absl::StatusOr<bool> Connection::Stop() {
  v1::Description daemon;
  bool is_local = false;
  const auto stop = [&](Transport& transport) -> absl::Status {
    CUBIND_ASSIGN_OR_RETURN(daemon, DescribeBriefly(transport));
    is_local = transport.endpoint().address.IsLocal();
    return transport.Stop();
  };
  // On a connection of its own, closed before the wait: the daemon waits for those that are open.
  const absl::Status status = Impl(impl_->settings()).Call(stop, Purpose::kStop);
  if (status.ok() && is_local) AwaitExit(daemon);
  if (status.ok() || absl::IsNotFound(status)) return status.ok();
  return status;
}

}  // namespace cubind
