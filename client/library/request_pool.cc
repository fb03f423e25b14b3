#include "client/library/request_pool.h"

#include <system_error>

#include "absl/strings/str_cat.h"
#include "cubind/error.h"

namespace cubind {

RequestPool::~RequestPool() {
  std::vector<std::thread> threads;
  {
    const absl::MutexLock lock(&mutex_);
    closed_ = true;
    changed_.SignalAll();
    threads.swap(threads_);
  }
  for (std::thread& thread : threads) thread.join();
}

void RequestPool::Add(std::function<void()> run, std::weak_ptr<const void> waiter) {
  const absl::MutexLock lock(&mutex_);
  if (queue_.size() >= idle_threads_ && threads_.size() < max_threads_) {
    try {
      threads_.emplace_back([this] {
        while (const std::function<void()> request = Take()) request();
      });
    } catch (const std::system_error& error) {
      if (threads_.empty()) {
        throw Error(ErrorCode::kLimitExceeded,
                    absl::StrCat("cannot start a thread: ", error.what()));
      }
    }
  }
  queue_.push_back({std::move(run), std::move(waiter)});
  changed_.Signal();
}

std::function<void()> RequestPool::Take() {
  const absl::MutexLock lock(&mutex_);
  ++idle_threads_;
  while (queue_.empty() && !closed_) changed_.Wait(&mutex_);
  --idle_threads_;
  while (!queue_.empty()) {
    Request request = std::move(queue_.front());
    queue_.pop_front();
    if (!closed_ || !request.waiter.expired()) return std::move(request.run);
  }
  return nullptr;
}

}  // namespace cubind
