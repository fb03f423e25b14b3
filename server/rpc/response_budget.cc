#include "server/rpc/response_budget.h"

#include "absl/time/clock.h"

namespace cubind {

ResponseBudget::Share::~Share() {
  if (bytes_ <= kSmall) return;
  const absl::MutexLock lock(&budget_.mutex_);
  budget_.holdings_.erase(holding_);
  budget_.changed_.SignalAll();
}

void ResponseBudget::Share::Grow(uint64_t bytes) {
  const bool has_had_turn = bytes_ > kSmall;
  bytes_ += bytes;
  if (bytes_ <= kSmall) return;
  const absl::MutexLock lock(&budget_.mutex_);
  if (has_had_turn) {
    holding_->bytes = bytes_;
    return;
  }
  holding_ = budget_.holdings_.insert(budget_.holdings_.end(), Holding{bytes_});
  for (absl::Time turn; (turn = budget_.TurnOf(*holding_)) > absl::Now();) {
    budget_.changed_.WaitWithDeadline(&budget_.mutex_, turn);
  }
  holding_->since = absl::Now();
  budget_.changed_.SignalAll();
}

// The oldest stop counting first, so it waits for the newest that does not fit beside it.
absl::Time ResponseBudget::TurnOf(const Holding& waiter) const {
  auto other = holdings_.rbegin();
  while (&*other != &waiter) ++other;
  uint64_t bytes = waiter.bytes;
  while (++other != holdings_.rend()) {
    bytes += other->bytes;
    if (bytes > bytes_ || other->since == absl::InfiniteFuture()) return other->since + patience_;
  }
  return absl::InfinitePast();
}

}  // namespace cubind
