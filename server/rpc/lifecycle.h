#pragma once

#include <atomic>

#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"

namespace cubind {

// Whether the daemon is in use, and whether it has been told to stop. Thread-safe.
class Lifecycle {
 public:
  // Keeps the daemon from counting as idle while it exists.
  class Activity {
   public:
    explicit Activity(Lifecycle& lifecycle)
        : lifecycle_(lifecycle), is_owed_(!lifecycle.is_stopping()) {
      ++lifecycle_.active_;
      lifecycle_.owed_ += is_owed_ ? 1 : 0;
    }
    Activity(const Activity&) = delete;
    ~Activity() {
      lifecycle_.last_active_ns_ = absl::GetCurrentTimeNanos();
      lifecycle_.owed_ -= is_owed_ ? 1 : 0;
      --lifecycle_.active_;
    }

   private:
    Lifecycle& lifecycle_;
    const bool is_owed_;
  };

  absl::Duration IdleTime() const {
    return active_ > 0 ? absl::ZeroDuration() : absl::Now() - absl::FromUnixNanos(last_active_ns_);
  }

  void RequestStop() {
    if (!is_stopping_.exchange(true)) stop_.Notify();
  }
  bool is_stopping() const { return is_stopping_; }
  // Whether a call that began before it was told to stop is still under way.
  bool owes_answers() const { return owed_ > 0; }
  bool AwaitStop(absl::Duration timeout) const {
    return stop_.WaitForNotificationWithTimeout(timeout);
  }

 private:
  std::atomic<int> active_ = 0;
  std::atomic<int> owed_ = 0;
  std::atomic<int64_t> last_active_ns_ = absl::GetCurrentTimeNanos();
  std::atomic<bool> is_stopping_ = false;
  absl::Notification stop_;
};

}  // namespace cubind
