#include "client/dropin/helper/service.h"

#include <algorithm>
#include <thread>

#include "base/library_identity.h"
#include "base/status.h"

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

void Service::Wake() {
  if (!is_awake_.exchange(true)) connection_.GetStats().IgnoreError();
}

absl::StatusOr<v1::Result> Service::Build(const std::shared_ptr<const Job>& job,
                                          const std::function<void()>& on_wait) {
  const absl::Time start = absl::Now();
  std::shared_ptr<Outcome> outcome;
  {
    const absl::MutexLock lock(&mutex_);
    if (!outage_.ok()) {
      if (running_jobs_ == 0) Start(job);
      return outage_;
    }
    outcome = Start(job);
  }
  const auto is_over = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return outcome->has_value() || !outage_.ok();
  };
  while (true) {
    {
      const absl::MutexLock lock(&mutex_);
      if (mutex_.AwaitWithTimeout(absl::Condition(&is_over), kPulseInterval)) {
        if (!outcome->has_value()) return outage_;
        return std::move(**outcome);
      }
      CheckPulse(start);
    }
    on_wait();
  }
}

std::shared_ptr<Service::Outcome> Service::Start(const std::shared_ptr<const Job>& job) {
  auto outcome = std::make_shared<Outcome>();
  ++running_jobs_;
  std::thread([this, job, outcome] {
    absl::StatusOr<v1::Result> result = BuildWithLibrary(*job);
    const absl::MutexLock lock(&mutex_);
    --running_jobs_;
    outage_ = IsOutage(result.status()) ? result.status() : absl::OkStatus();
    if (result.ok()) last_sign_of_life_ = absl::Now();
    *outcome = std::move(result);
  }).detach();
  return outcome;
}

void Service::CheckPulse(absl::Time waiting_since) {
  if (absl::Now() - std::max(waiting_since, last_sign_of_life_) >= kLongestSilence) {
    outage_ = absl::UnavailableError("the server does not answer");
  } else if (!std::exchange(is_checking_pulse_, true)) {
    std::thread([this] {
      Connection& in_use = connection_.uses_own_daemon() ? own_daemon_ : connection_;
      const bool answered = !IsOutage(in_use.GetStats().status());
      const absl::MutexLock lock(&mutex_);
      is_checking_pulse_ = false;
      if (answered) last_sign_of_life_ = absl::Now();
    }).detach();
  }
}

absl::StatusOr<v1::Result> Service::BuildWithLibrary(const Job& job) {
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

absl::StatusOr<Digest> Service::IdentityOf(const std::string& library) {
  const FileStamp stamp = FileStamp::OfPath(library).value_or(FileStamp());
  const absl::MutexLock lock(&identity_mutex_);
  const auto known = identities_.find(library);
  if (known != identities_.end() && known->second.first == stamp) return known->second.second;
  CUBIND_ASSIGN_OR_RETURN(const Digest identity, IdentifyLibrary(library));
  identities_[library] = {stamp, identity};
  return identity;
}

}  // namespace cubind::dropin
