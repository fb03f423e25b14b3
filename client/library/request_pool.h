#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"

namespace cubind {

// Runs requests in order on a bounded number of threads, each started when first needed.
// Thread-safe.
class RequestPool {
 public:
  explicit RequestPool(size_t max_threads) : max_threads_(max_threads) {}
  // Waits for the requests that are running, and for those whose `waiter` is alive.
  ~RequestPool();

  void Add(std::function<void()> run, std::weak_ptr<const void> waiter);

 private:
  struct Request {
    std::function<void()> run;
    std::weak_ptr<const void> waiter;
  };

  // Returns an empty function when the pool is closed and nothing is left to do.
  std::function<void()> Take();

  const size_t max_threads_;

  absl::Mutex mutex_;
  absl::CondVar changed_;
  std::deque<Request> queue_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::thread> threads_ ABSL_GUARDED_BY(mutex_);
  size_t idle_threads_ ABSL_GUARDED_BY(mutex_) = 0;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace cubind
