#include "client/dropin/helper/watched_service.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "base/cuda/library_identity.h"
#include "base/net/metadata_names.h"
#include "base/os/cache_folder.h"
#include "base/os/thread.h"
#include "base/status.h"
#include "client/notices.h"

namespace cubind::dropin {
namespace {

constexpr absl::Duration kPulseInterval = absl::Milliseconds(500);
constexpr absl::Duration kLongestSilence = absl::Seconds(3);

// Whether the next job would meet the same fate, and perhaps as slowly.
bool IsOutage(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsUnauthenticated(status);
}

}  // namespace

void WatchedService::Wake() { connection_.GetStats().IgnoreError(); }

absl::StatusOr<v1::Result> WatchedService::Build(const std::shared_ptr<const ProgramJob>& job,
                                                 const std::function<void()>& on_wait) {
  std::shared_ptr<Outcome> outcome;
  {
    const absl::MutexLock lock(&mutex_);
    if (!outage_.ok()) {
      if (running_jobs_ == 0) Start(job);
      return outage_;
    }
    outcome = Start(job);
  }
  CUBIND_RETURN_IF_ERROR(Await([&] { return outcome->has_value(); }, on_wait));
  return std::move(**outcome);
}

// What a claim's own thread and its caller share, under the service's lock.
struct WatchedService::Claiming {
  bool has_lease = false;
  std::optional<absl::StatusOr<Made>> made;
  std::optional<absl::StatusOr<Found>> found;
};

absl::StatusOr<std::variant<Found, Lease>> WatchedService::Claim(
    const v1::DepositRequest& request, const std::function<void()>& on_wait, Look look) {
  const auto claiming = std::make_shared<Claiming>();
  // On every other way out, it gives up a lease that is still to come.
  Lease lease([this, claiming](auto made) { return EndLease(*claiming, std::move(made)); },
              [this, request, look](absl::StatusOr<Made> made) -> absl::Status {
                if (!made.ok()) return absl::OkStatus();
                const auto wait_silently = [] {};
                CUBIND_ASSIGN_OR_RETURN(auto claim, Claim(request, wait_silently, look));
                Lease* again = std::get_if<Lease>(&claim);
                return again == nullptr ? absl::OkStatus() : again->Deposit(*std::move(made));
              });
  {
    const absl::MutexLock lock(&mutex_);
    if (outage_.ok() || running_jobs_ == 0) StartClaim({request, std::move(look)}, claiming);
    if (!outage_.ok()) return outage_;
  }
  CUBIND_RETURN_IF_ERROR(Await([&] { return claiming->has_lease || claiming->found; }, on_wait));
  if (claiming->has_lease) return lease;
  CUBIND_ASSIGN_OR_RETURN(Found found, std::move(*claiming->found));
  return found;
}

void WatchedService::StartClaim(DepositSpec spec, const std::shared_ptr<Claiming>& claiming) {
  spec.make = [this, claiming] {
    const absl::MutexLock lock(&mutex_);
    NoteAnswer(absl::OkStatus());
    claiming->has_lease = true;
    const auto is_made = [&] { return claiming->made.has_value(); };
    // The caller's work is no call that hangs, and must not keep others from trying the server.
    --running_jobs_;
    mutex_.Await(absl::Condition(&is_made));
    ++running_jobs_;
    return *claiming->made;
  };
  const absl::Status started = StartDetachedThread([this, spec = std::move(spec), claiming] {
    absl::StatusOr<Found> found = connection_.FindOrMake(spec);
    const absl::MutexLock lock(&mutex_);
    --running_jobs_;
    NoteAnswer(found.status());
    claiming->found = std::move(found);
  });
  if (started.ok()) {
    ++running_jobs_;
  } else {
    claiming->found = started;
  }
}

absl::Status WatchedService::EndLease(Claiming& claiming, absl::StatusOr<Made> made) {
  const bool has_deposit = made.ok();
  {
    const absl::MutexLock lock(&mutex_);
    claiming.made = std::move(made);
  }
  if (!has_deposit) return absl::OkStatus();
  CUBIND_RETURN_IF_ERROR(Await([&] { return claiming.found.has_value(); }, [] {}));
  return claiming.found->status();
}

void WatchedService::Reject(std::vector<std::string> receipts) {
  const auto answer = std::make_shared<std::optional<absl::Status>>();
  absl::Status status = StartDetachedThread([this, receipts = std::move(receipts), answer] {
    const absl::Status heard = connection_.Reject(receipts);
    const absl::MutexLock lock(&mutex_);
    *answer = heard;
  });
  if (status.ok()) status = Await([&] { return answer->has_value(); }, [] {});
  if (status.ok()) status = answer->value_or(status);
  if (status.ok()) return;
  Tell(absl::StrCat("code that --verify found wrong may be served again: ", status.message()));
}

absl::Status WatchedService::Await(absl::FunctionRef<bool()> is_done,
                                   const std::function<void()>& on_wait) {
  const absl::Time start = absl::Now();
  const auto is_over = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return is_done() || !outage_.ok();
  };
  while (true) {
    {
      const absl::MutexLock lock(&mutex_);
      if (mutex_.AwaitWithTimeout(absl::Condition(&is_over), kPulseInterval)) {
        return is_done() ? absl::OkStatus() : outage_;
      }
      CheckPulse(start);
    }
    on_wait();
  }
}

void WatchedService::NoteAnswer(const absl::Status& status) {
  outage_ = IsOutage(status) ? status : absl::OkStatus();
  if (status.ok()) last_sign_of_life_ = absl::Now();
  // Neither mends itself, and the program would just be slow for ever.
  if (absl::IsUnauthenticated(status) || absl::StartsWith(status.message(), kNoToolchainFits)) {
    Tell(absl::StrCat("compiling without the server: ", status.message()));
  }
  if (IsFaultOfSetting(status))
    Tell(absl::StrCat("going on without the cache: ", status.message()));
}

std::shared_ptr<WatchedService::Outcome> WatchedService::Start(
    const std::shared_ptr<const ProgramJob>& job) {
  auto outcome = std::make_shared<Outcome>();
  const absl::Status started = StartDetachedThread([this, job, outcome] {
    absl::StatusOr<v1::Result> result = BuildWithLibrary(*job);
    const absl::MutexLock lock(&mutex_);
    --running_jobs_;
    NoteAnswer(result.status());
    *outcome = std::move(result);
  });
  if (started.ok()) {
    ++running_jobs_;
  } else {
    *outcome = started;
  }
  return outcome;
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

absl::StatusOr<v1::Result> WatchedService::BuildWithLibrary(const ProgramJob& job) {
  BuildSpec spec = job.spec;
  const auto build = [&](bool by_path) -> absl::StatusOr<v1::Result> {
    spec.toolchain.Clear();
    if (by_path) {
      spec.toolchain.set_library_path(job.library);
    } else {
      CUBIND_ASSIGN_OR_RETURN(const Digest identity, IdentityOf(job.library));
      spec.toolchain.set_library_identity(identity.bytes());
    }
    CUBIND_ASSIGN_OR_RETURN(std::vector<v1::Result> results, connection_.Build(spec));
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

absl::StatusOr<Digest> WatchedService::IdentityOf(const std::string& library) {
  const absl::MutexLock lock(&identity_mutex_);
  return IdentifyLibrary(library, DigestMemo::OfThisUser());
}

}  // namespace cubind::dropin
