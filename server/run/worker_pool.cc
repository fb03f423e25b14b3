#include "server/run/worker_pool.h"

#include <algorithm>

#include "base/status.h"

namespace cubind {
namespace {

// Each holds its own copy of what the warm-up wrote.
constexpr uint32_t kMaxSpares = 8;

}  // namespace

WorkerPool::WorkerPool(const Toolchain& toolchain, uint32_t max_workers)
    : layout_(toolchain.layout),
      stamps_(toolchain.stamps),
      max_workers_(max_workers),
      keeper_(&WorkerPool::Keep, this) {}

WorkerPool::~WorkerPool() {
  {
    const absl::MutexLock lock(&mutex_);
    is_stopping_ = true;
  }
  keeper_.join();
}

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerPool::Take() {
  {
    const absl::MutexLock lock(&mutex_);
    most_running_ = std::max(most_running_, ++running_);
  }
  while (std::unique_ptr<WorkerProcess> spare = TakeSpare()) {
    if (spare->AnswersRollCall()) return spare;
  }
  absl::StatusOr<std::unique_ptr<WorkerProcess>> worker = Fork();
  if (worker.ok() && !(*worker)->AnswersRollCall()) {
    worker = absl::AbortedError("a worker died as it started");
  }
  const absl::MutexLock lock(&mutex_);
  can_fork_ = worker.ok();
  if (!worker.ok()) --running_;
  return worker;
}

std::unique_ptr<WorkerProcess> WorkerPool::TakeSpare() {
  const absl::MutexLock lock(&mutex_);
  if (spares_.empty()) return nullptr;
  std::unique_ptr<WorkerProcess> spare = std::move(spares_.front());
  spares_.pop_front();
  return spare;
}

void WorkerPool::Retire(std::unique_ptr<WorkerProcess> worker) {
  const absl::MutexLock lock(&mutex_);
  --running_;
  used_.push_back(std::move(worker));
}

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerPool::Fork() {
  std::shared_ptr<WorkerParent> parent;
  {
    const absl::MutexLock lock(&parent_mutex_);
    if (!parent_ || !parent_->IsAlive()) {
      CUBIND_ASSIGN_OR_RETURN(parent_, WorkerParent::Start(layout_.nvrtc, layout_.nvjitlink));
    }
    parent = parent_;
  }
  return WorkerProcess::Fork(std::move(parent));
}

void WorkerPool::Keep() {
  while (true) {
    std::vector<std::unique_ptr<WorkerProcess>> used;  // They end after the lock is released.
    {
      const absl::MutexLock lock(&mutex_, absl::Condition(this, &WorkerPool::HasChore));
      if (is_stopping_) return;
      used.swap(used_);
    }
    if (!used.empty()) continue;
    absl::StatusOr<std::unique_ptr<WorkerProcess>> spare = Fork();
    const absl::MutexLock lock(&mutex_);
    can_fork_ = spare.ok();
    // A job may have taken its place meanwhile.
    if (spare.ok() && LacksSpare()) spares_.push_back(*std::move(spare));
  }
}

// One more than have ever run at once, so that the next of a series of jobs finds one ready.
bool WorkerPool::LacksSpare() const {
  return can_fork_ && spares_.size() < std::min(most_running_ + 1, kMaxSpares) &&
         spares_.size() + running_ < max_workers_;
}

bool WorkerPool::HasChore() const { return is_stopping_ || !used_.empty() || LacksSpare(); }

}  // namespace cubind
