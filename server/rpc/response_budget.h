#pragma once

#include <cstdint>
#include <list>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace cubind {

// Bounds the large results that are in memory on their way to clients. They take turns in the order
// of their coming, and small ones never wait. Thread-safe.
class ResponseBudget {
  struct Holding {
    uint64_t bytes = 0;
    // Until its turn comes, the infinite future.
    absl::Time since = absl::InfiniteFuture();
  };

 public:
  static constexpr uint64_t kSmall = uint64_t{1} << 20;

  // The part of one response, which is given back with this object.
  class Share {
   public:
    explicit Share(ResponseBudget& budget) : budget_(budget) {}
    Share(const Share&) = delete;
    ~Share();

    // Waits for room. A share waits only once, so that no two wait for each other.
    void Grow(uint64_t bytes);

   private:
    ResponseBudget& budget_;
    uint64_t bytes_ = 0;
    std::list<Holding>::iterator holding_;  // Unless it is small.
  };

  // A share stops counting after `patience`, so that a client that does not read holds up no other
  // for long. One that is larger than `bytes` goes alone.
  ResponseBudget(uint64_t bytes, absl::Duration patience) : bytes_(bytes), patience_(patience) {}

 private:
  // When its turn will have come, if no share ends before.
  absl::Time TurnOf(const Holding& waiter) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);

  const uint64_t bytes_;
  const absl::Duration patience_;
  absl::Mutex mutex_;
  absl::CondVar changed_;
  std::list<Holding> holdings_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
