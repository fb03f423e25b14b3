#include "client/agent/watched_service.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "base/cuda/library_identity.h"
#include "base/net/metadata_names.h"
#include "base/os/cache_folder.h"
#include "base/os/thread.h"
#include "base/status.h"
#include "client/service/notices.h"

namespace cubind::agent {
namespace {

constexpr absl::Duration kPulseInterval = absl::Milliseconds(500);
constexpr absl::Duration kLongestSilence = absl::Seconds(3);

}  // namespace

bool IsOutage(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsUnauthenticated(status);
}

void WatchedService::Wake() { connection_.GetStats().IgnoreError(); }

template <typename Call>
absl::StatusOr<WatchedService::Outcome<std::invoke_result_t<Call>>> WatchedService::Start(
    Call call) {
  const auto outcome = std::make_shared<std::optional<std::invoke_result_t<Call>>>();
  const absl::MutexLock lock(&mutex_);
  if (outage_.ok() || running_jobs_ == 0) {
    CUBIND_RETURN_IF_ERROR(StartDetachedThread([this, call = std::move(call), outcome] {
      auto result = call();
      const absl::MutexLock again(&mutex_);
      --running_jobs_;
      NoteAnswer(result.status());
      *outcome = std::move(result);
    }));
    ++running_jobs_;
  }
  CUBIND_RETURN_IF_ERROR(outage_);
  return outcome;
}

template <typename Call>
std::invoke_result_t<Call> WatchedService::StartAndAwait(Call call) {
  CUBIND_ASSIGN_OR_RETURN(const auto outcome, Start(std::move(call)));
  CUBIND_RETURN_IF_ERROR(Await([&] { return outcome->has_value(); }));
  return std::move(**outcome);
}

absl::StatusOr<v1::Result> WatchedService::Build(BuildSpec spec, std::string library) {
  return StartAndAwait([this, spec = std::move(spec), library = std::move(library)] {
    return BuildWithLibrary(spec, library);
  });
}

absl::StatusOr<Found> WatchedService::FindOrMake(DepositSpec spec, Make make) {
  // Shared with the call's thread, under the lock.
  struct Lease {
    bool is_granted = false;
    std::optional<absl::StatusOr<Made>> made;
  };
  const auto lease = std::make_shared<Lease>();
  const auto end_lease = [&](absl::StatusOr<Made> made) {
    const absl::MutexLock lock(&mutex_);
    if (!lease->made) lease->made = std::move(made);
  };
  // Also for a lease that is still to come.
  const absl::Cleanup give_up = [&] { end_lease(absl::CancelledError()); };
  spec.make = [this, lease] {
    const absl::MutexLock lock(&mutex_);
    NoteAnswer(absl::OkStatus());
    lease->is_granted = true;
    const auto is_made = [&] { return lease->made.has_value(); };
    // The guest's work is no call that hangs, and must not keep others from trying the server.
    --running_jobs_;
    mutex_.Await(absl::Condition(&is_made));
    ++running_jobs_;
    return *lease->made;
  };
  const auto call = [this, &spec] { return [this, spec] { return connection_.FindOrMake(spec); }; };
  CUBIND_ASSIGN_OR_RETURN(const auto outcome, Start(call()));
  CUBIND_RETURN_IF_ERROR(Await([&] { return lease->is_granted || outcome->has_value(); }));
  if (const absl::MutexLock lock(&mutex_); !lease->is_granted) return std::move(**outcome);

  bool gave_way = false;
  absl::StatusOr<Made> made = make([&] {
    gave_way = true;
    end_lease(absl::CancelledError());
  });
  end_lease(made);
  CUBIND_RETURN_IF_ERROR(made.status());
  if (gave_way) {
    spec.request.set_mode(std::max(spec.request.mode(), v1::DepositRequest::MODE_PUT));
    spec.make = [made] { return made; };
    CUBIND_RETURN_IF_ERROR(StartAndAwait(call()).status());
  } else {
    CUBIND_RETURN_IF_ERROR(Await([&] { return outcome->has_value(); }));
    CUBIND_RETURN_IF_ERROR((*outcome)->status());
  }
  return Found{.origin = v1::ORIGIN_COMPILED};
}

absl::StatusOr<Found> WatchedService::Find(DepositSpec spec) {
  spec.make = nullptr;
  CUBIND_ASSIGN_OR_RETURN(Found found, StartAndAwait([this, spec = std::move(spec)] {
                            return connection_.FindOrMake(spec);
                          }));
  if (found.origin == v1::ORIGIN_UNSPECIFIED) return absl::NotFoundError("");
  return found;
}

void WatchedService::Reject(std::vector<std::string> receipts) {
  const absl::Status status =
      StartAndAwait([this, receipts = std::move(receipts)]() -> absl::StatusOr<bool> {
        CUBIND_RETURN_IF_ERROR(connection_.Reject(receipts));
        return true;
      }).status();
  if (status.ok()) return;
  Tell(absl::StrCat("code that --verify found wrong may be served again: ", status.message()));
}

absl::Status WatchedService::Await(absl::FunctionRef<bool()> is_done) {
  const absl::Time start = absl::Now();
  const auto is_over = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return is_done() || !outage_.ok();
  };
  const absl::MutexLock lock(&mutex_);
  while (!mutex_.AwaitWithTimeout(absl::Condition(&is_over), kPulseInterval)) CheckPulse(start);
  return is_done() ? absl::OkStatus() : outage_;
}

void WatchedService::NoteAnswer(const absl::Status& status) {
  outage_ = IsOutage(status) ? status : absl::OkStatus();
  if (status.ok()) last_sign_of_life_ = absl::Now();
  // Neither mends itself, and the program would just be slow for ever.
  if (absl::IsUnauthenticated(status) || CauseOf(status) == kNoToolchainFits) {
    Tell(absl::StrCat("compiling without the server: ", status.message()));
  }
  if (CauseOf(status) == kFaultOfSetting)
    Tell(absl::StrCat("going on without the cache: ", status.message()));
}

void WatchedService::CheckPulse(absl::Time waiting_since) {
  if (absl::Now() - std::max(waiting_since, last_sign_of_life_) >= kLongestSilence) {
    outage_ = absl::UnavailableError("the server does not answer");
  } else if (!is_checking_pulse_) {
    const absl::Status started = StartDetachedThread([this] {
      Connection& in_use = connection_.uses_own_daemon() ? own_daemon_ : connection_;
      // A daemon whose database hangs still gives its counters.
      const bool is_lost = connection_.uses_own_daemon() &&
                           CacheFolders::OfThisUser().value_or(CacheFolders()).is_own_hung;
      const bool answered = !is_lost && !IsOutage(in_use.GetStats().status());
      const absl::MutexLock lock(&mutex_);
      is_checking_pulse_ = false;
      if (answered) last_sign_of_life_ = absl::Now();
    });
    is_checking_pulse_ = started.ok();
  }
}

absl::StatusOr<v1::Result> WatchedService::BuildWithLibrary(BuildSpec spec,
                                                            const std::string& library) {
  const auto build = [&](bool by_path) -> absl::StatusOr<v1::Result> {
    spec.toolchain.Clear();
    if (by_path) {
      spec.toolchain.set_library_path(library);
    } else {
      const absl::MutexLock lock(&identity_mutex_);
      CUBIND_ASSIGN_OR_RETURN(const Digest identity,
                              IdentifyLibrary(library, DigestMemo::OfThisUser()));
      spec.toolchain.set_library_identity(identity.bytes());
    }
    CUBIND_ASSIGN_OR_RETURN(std::vector<v1::Result> results, connection_.Build(spec));
    if (spec.is_lookup && results.empty()) return absl::NotFoundError("");
    if (results.size() != 1) return absl::InternalError("the server sent no single result");
    return std::move(results.front());
  };
  const bool was_own = connection_.uses_own_daemon();
  absl::StatusOr<v1::Result> result = build(was_own);
  // The user's cache folder may be served by `cubind serve`, which takes no path; and a named
  // server may just have fallen back to the user's daemon.
  if (absl::IsFailedPrecondition(result.status()) && connection_.uses_own_daemon()) {
    result = build(!was_own);
  }
  return result;
}

}  // namespace cubind::agent
