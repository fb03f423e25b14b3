#include "cache/leases.h"

#include <algorithm>
#include <random>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace cubind {
namespace {

constexpr absl::Duration kRenewalPeriod = absl::Seconds(1);

std::string NewToken() {
  std::random_device random;
  return absl::StrCat(random(), "-", random(), "-", random(), "-", random());
}

}  // namespace

Leases::Lease::Lease(Leases& leases, Sighting job)
    : leases_(leases), job_(std::move(job)), token_(NewToken()) {
  // First, so that Look never takes this lease for another replica's.
  {
    const absl::MutexLock lock(&leases_.mutex_);
    leases_.held_.insert(this);
  }
  // A holder changes the version before it lets go, so whoever gets the lease next sees that.
  const LeaseBoard::Holder holder{job_.job_key, token_};
  const absl::StatusOr<LeaseBoard::State> state = leases_.board_.Take(job_.task_key, holder);
  if (!state.ok()) return;
  is_refused_ = state->is_held || state->version != job_.version;
  if (!state->is_held && is_refused_) leases_.board_.Release(holder);
}

Leases::Lease::~Lease() {
  if (has_shared_) leases_.board_.SetVersion(job_.task_key, token_);
  if (!is_refused_) leases_.board_.Release({job_.job_key, token_});
  const absl::MutexLock lock(&leases_.mutex_);
  leases_.held_.erase(this);
}

Leases::Wait::Wait(Leases& leases, const Digest& job_key, absl::Duration patience,
                   std::function<void()> wake)
    : leases_(leases),
      job_key_(job_key),
      deadline_(absl::Now() + patience),
      wake_(std::move(wake)) {
  ++leases_.waits_started_;
  const absl::MutexLock lock(&leases_.mutex_);
  leases_.waits_.insert(this);
}

Leases::Wait::~Wait() {
  const absl::MutexLock lock(&leases_.mutex_);
  leases_.waits_.erase(this);
}

Leases::Leases(LeaseBoard& board) : board_(board), maintainer_(&Leases::Maintain, this) {}

Leases::~Leases() {
  {
    const absl::MutexLock lock(&mutex_);
    is_closing_ = true;
  }
  maintainer_.join();
}

Leases::Sighting Leases::Look(const Digest& task_key, const Digest& job_key) {
  const absl::StatusOr<LeaseBoard::State> state = board_.Look(task_key, job_key);
  if (!state.ok()) return {task_key, job_key};
  const absl::MutexLock lock(&mutex_);
  const bool is_ours =
      std::ranges::any_of(held_, [&](const Lease* held) { return held->job_.job_key == job_key; });
  return {task_key, job_key, state->version, state->is_held && !is_ours};
}

void Leases::Maintain() {
  absl::Time next_renewal = absl::Now() + kRenewalPeriod;
  while (true) {
    {
      const absl::MutexLock lock(&mutex_);
      mutex_.AwaitWithTimeout(absl::Condition(this, &Leases::HasWaitsOrCloses),
                              std::min(next_renewal - absl::Now(), kRenewalPeriod));
      if (mutex_.AwaitWithTimeout(absl::Condition(&is_closing_), board_.watch_period())) return;
    }
    EndWaits();
    // The second test is for a clock that was set back.
    const absl::Duration left = next_renewal - absl::Now();
    if (left > absl::ZeroDuration() && left <= kRenewalPeriod) continue;
    next_renewal = absl::Now() + kRenewalPeriod;
    Renew();
  }
}

void Leases::Renew() {
  std::vector<LeaseBoard::Holder> holders;
  {
    const absl::MutexLock lock(&mutex_);
    for (const Lease* lease : held_) holders.push_back({lease->job_.job_key, lease->token_});
  }
  if (!holders.empty()) board_.Renew(holders);
}

// One call in each period serves all the waiters of a replica.
void Leases::EndWaits() {
  absl::flat_hash_map<Digest, size_t> positions;
  std::vector<Digest> jobs;
  {
    const absl::MutexLock lock(&mutex_);
    for (const Wait* wait : waits_) {
      if (positions.try_emplace(wait->job_key_, jobs.size()).second) jobs.push_back(wait->job_key_);
    }
  }
  if (jobs.empty()) return;
  const absl::StatusOr<std::vector<bool>> held = board_.AreHeld(jobs);
  const absl::Time now = absl::Now();
  const absl::MutexLock lock(&mutex_);
  absl::erase_if(waits_, [&](Wait* wait) {
    const auto position = positions.find(wait->job_key_);
    if (position == positions.end()) return false;
    if (held.ok() && (*held)[position->second] && now < wait->deadline_) return false;
    wait->is_over_ = true;
    wait->wake_();
    return true;
  });
}

bool Leases::HasWaitsOrCloses() const { return is_closing_ || !waits_.empty(); }

}  // namespace cubind
