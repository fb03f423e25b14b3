#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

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

  // Guards all that follows.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Request> queue_;
  std::vector<std::thread> threads_;
  size_t idle_threads_ = 0;
  bool closed_ = false;
};

}  // namespace cubind
