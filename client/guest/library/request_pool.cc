#include "client/guest/library/request_pool.h"

#include <system_error>

#include "base/plain/strings.h"
#include "cubind/error.h"

namespace cubind {

RequestPool::~RequestPool() {
  std::vector<std::thread> threads;
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    changed_.notify_all();
    threads.swap(threads_);
  }
  for (std::thread& thread : threads) thread.join();
}

void RequestPool::Add(std::function<void()> run, std::weak_ptr<const void> waiter) {
  const std::lock_guard lock(mutex_);
  if (queue_.size() >= idle_threads_ && threads_.size() < max_threads_) {
    try {
      threads_.emplace_back([this] {
        while (const std::function<void()> request = Take()) request();
      });
    } catch (const std::system_error& error) {
      if (threads_.empty()) {
        throw Error(ErrorCode::kLimitExceeded, Concat("cannot start a thread: ", error.what()));
      }
    }
  }
  queue_.push_back({std::move(run), std::move(waiter)});
  changed_.notify_one();
}

std::function<void()> RequestPool::Take() {
  std::unique_lock lock(mutex_);
  ++idle_threads_;
  while (queue_.empty() && !closed_) changed_.wait(lock);
  --idle_threads_;
  while (!queue_.empty()) {
    Request request = std::move(queue_.front());
    queue_.pop_front();
    if (!closed_ || !request.waiter.expired()) return std::move(request.run);
  }
  return nullptr;
}

}  // namespace cubind
