#include "cache/errands.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "absl/time/clock.h"
#include "base/os/thread.h"

namespace cubind {
namespace {

// With the time that a store may cost before it is given up, this stays below 5 s.
constexpr absl::Duration kLongestStandstill = absl::Seconds(2);
constexpr double kSlowestBytesPerSecond = 5e6;
constexpr absl::Duration kLongestWait = absl::Minutes(1);
constexpr absl::Duration kHealthPeriod = absl::Milliseconds(50);

}  // namespace

Errands::~Errands() {
  const auto has_ended = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return threads_ == 0; };
  const absl::MutexLock lock(&mutex_, absl::Condition(&has_ended));
}

void Errands::Add(const Digest& subject, uint64_t bytes, std::function<void()> errand) {
  {
    const absl::MutexLock lock(&mutex_);
    errands_.push_back({added_++, subject, bytes, std::move(errand)});
    pending_bytes_ += bytes;
    if (threads_ == max_threads_ || busy_subjects_.contains(subject)) return;
    ++threads_;
  }
  if (!StartDetachedThread([this] { Work(); }).ok()) Work();
}

void Errands::Work() {
  const absl::MutexLock lock(&mutex_);
  while (true) {
    const auto next = std::ranges::find_if(
        errands_, [this](const Errand& errand) ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
          return !busy_subjects_.contains(errand.subject);
        });
    if (next == errands_.end()) break;
    busy_subjects_.insert(next->subject);
    std::function<void()> run = std::exchange(next->run, nullptr);
    mutex_.Unlock();
    try {
      run();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it only saves time.
    }
    run = nullptr;
    mutex_.Lock();
    busy_subjects_.erase(next->subject);
    pending_bytes_ -= next->bytes;
    ++finished_;
    errands_.erase(next);
  }
  --threads_;
}

bool Errands::Await(const std::optional<Digest>& subject) {
  const absl::Time start = absl::Now();
  const absl::MutexLock lock(&mutex_);
  const auto is_done = [&, end = added_]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return std::ranges::none_of(errands_, [&](const Errand& errand) {
      return errand.number < end && (!subject || errand.subject == *subject);
    });
  };
  absl::Time last_progress = start;
  for (uint64_t finished = finished_;
       !mutex_.AwaitWithTimeout(absl::Condition(&is_done), kHealthPeriod);) {
    const absl::Time now = absl::Now();
    if (std::exchange(finished, finished_) != finished_) last_progress = now;
    const absl::Duration transfer =
        absl::Seconds(static_cast<double>(pending_bytes_) / kSlowestBytesPerSecond);
    if (now > std::min(last_progress + kLongestStandstill + transfer, start + kLongestWait) ||
        !store_.health().ok()) {
      return false;
    }
  }
  return true;
}

uint64_t Errands::pending_bytes() {
  const absl::MutexLock lock(&mutex_);
  return pending_bytes_;
}

}  // namespace cubind
