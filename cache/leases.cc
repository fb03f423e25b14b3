#include "cache/leases.h"

#include <algorithm>
#include <random>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "cache/valkey_store.h"

namespace cubind {
namespace {

constexpr int64_t kLifetimeMs = 5'000;
constexpr absl::Duration kRenewalPeriod = absl::Seconds(1);
// One call in each period serves all the waiters of a replica.
constexpr absl::Duration kWatchPeriod = absl::Milliseconds(10);

// Every script takes the lease's key, the version's key, the holder's token, the lifetime and
// one more word. A lease that would outlast the lifetime is not one of ours, and does not count.
constexpr char kTake[] = R"(
  if redis.call('GETRANGE', KEYS[2], 0, 63) ~= ARGV[3] then return 0 end
  local left = redis.call('PTTL', KEYS[1])
  if left > 0 and left <= tonumber(ARGV[2]) and redis.call('GET', KEYS[1]) ~= ARGV[1] then
    return 0
  end
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
  return 1)";
constexpr char kRenew[] = R"(
  if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end)";
constexpr char kRelease[] = R"(
  if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end
  if ARGV[3] == 'shared' then redis.call('SET', KEYS[2], ARGV[1], 'EX', 3600) end)";

std::string LeaseKey(const Digest& job_key) { return ValkeyKey("lease", job_key); }
std::string VersionKey(const Digest& task_key) { return ValkeyKey("version", task_key); }

ValkeyCommand Script(const char* script, const Leases::Sighting& job, const std::string& token,
                     const std::string& word = "") {
  return {"EVAL",
          script,
          "2",
          LeaseKey(job.job_key),
          VersionKey(job.task_key),
          token,
          absl::StrCat(kLifetimeMs),
          word};
}

bool IsLive(const ValkeyReply& time_left) {
  return time_left.number > 0 && time_left.number <= kLifetimeMs;
}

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
  const auto replies = leases_.client_.Run({Script(kTake, job_, token_, job_.version)});
  is_refused_ = replies.ok() && replies->front().number == 0;
}

Leases::Lease::~Lease() {
  if (!is_refused_ || has_shared_) {
    leases_.client_.Run({Script(kRelease, job_, token_, has_shared_ ? "shared" : "")})
        .IgnoreError();
  }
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

Leases::Leases(ValkeyClient& client) : client_(client), maintainer_(&Leases::Maintain, this) {}

Leases::~Leases() {
  {
    const absl::MutexLock lock(&mutex_);
    is_closing_ = true;
  }
  maintainer_.join();
}

Leases::Sighting Leases::Look(const Digest& task_key, const Digest& job_key) {
  const auto replies =
      client_.Run({{"GETRANGE", VersionKey(task_key), "0", "63"}, {"PTTL", LeaseKey(job_key)}});
  if (!replies.ok()) return {task_key, job_key};
  const absl::MutexLock lock(&mutex_);
  const bool is_ours =
      std::ranges::any_of(held_, [&](const Lease* held) { return held->job_.job_key == job_key; });
  return {task_key, job_key, (*replies)[0].text, IsLive((*replies)[1]) && !is_ours};
}

void Leases::Maintain() {
  absl::Time next_renewal = absl::Now() + kRenewalPeriod;
  while (true) {
    {
      const absl::MutexLock lock(&mutex_);
      mutex_.AwaitWithTimeout(absl::Condition(this, &Leases::HasWaitsOrCloses),
                              std::min(next_renewal - absl::Now(), kRenewalPeriod));
      if (mutex_.AwaitWithTimeout(absl::Condition(&is_closing_), kWatchPeriod)) return;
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
  std::vector<ValkeyCommand> commands;
  {
    const absl::MutexLock lock(&mutex_);
    for (const Lease* lease : held_) commands.push_back(Script(kRenew, lease->job_, lease->token_));
  }
  if (!commands.empty()) client_.Run(commands).IgnoreError();
}

void Leases::EndWaits() {
  absl::flat_hash_map<Digest, size_t> positions;
  std::vector<ValkeyCommand> commands;
  {
    const absl::MutexLock lock(&mutex_);
    for (const Wait* wait : waits_) {
      if (positions.try_emplace(wait->job_key_, commands.size()).second) {
        commands.push_back({"PTTL", LeaseKey(wait->job_key_)});
      }
    }
  }
  if (commands.empty()) return;
  const auto replies = client_.Run(commands);
  const absl::Time now = absl::Now();
  const absl::MutexLock lock(&mutex_);
  absl::erase_if(waits_, [&](Wait* wait) {
    const auto position = positions.find(wait->job_key_);
    if (position == positions.end()) return false;
    if (replies.ok() && IsLive((*replies)[position->second]) && now < wait->deadline_) return false;
    wait->is_over_ = true;
    wait->wake_();
    return true;
  });
}

bool Leases::HasWaitsOrCloses() const { return is_closing_ || !waits_.empty(); }

}  // namespace cubind
