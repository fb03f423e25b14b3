#include "server/scheduler.h"

#include <algorithm>
#include <cstring>

namespace cubind {

Scheduler::Ticket::~Ticket() {
  Work dropped;  // Destroyed after the lock is released.
  const absl::MutexLock lock(&scheduler_.mutex_);
  flight_->waiters.erase(std::ranges::find(flight_->waiters, &caller_));
  if (!flight_->waiters.empty() || flight_->outcome) return;
  flight_->is_wanted = false;
  scheduler_.Forget(*flight_);
  dropped.swap(flight_->work);
  if (dropped) --scheduler_.queued_;
}

std::shared_ptr<const Outcome> Scheduler::Ticket::outcome() const {
  const absl::MutexLock lock(&scheduler_.mutex_);
  return flight_->outcome;
}

Scheduler::Scheduler(uint32_t workers, uint32_t max_queue)
    : workers_(workers), max_queue_(max_queue) {
  for (uint32_t i = 0; i < workers; ++i) threads_.emplace_back(&Scheduler::RunJobs, this);
}

Scheduler::~Scheduler() {
  {
    const absl::MutexLock lock(&mutex_);
    is_stopping_ = true;
  }
  for (std::thread& thread : threads_) thread.join();
}

absl::StatusOr<std::unique_ptr<Scheduler::Ticket>> Scheduler::Join(const Claim& claim,
                                                                   Caller& caller, Work work) {
  const absl::MutexLock lock(&mutex_);
  std::shared_ptr<Flight> flight;
  const auto found = flights_.find(claim.flight_key);
  const bool is_first = found == flights_.end();
  if (!is_first) {
    flight = found->second;
    // Someone now waits for it, so it no longer yields.
    if (flight->is_background && !caller.terms().is_background) Enqueue(flight, caller);
  } else if (claim.epoch != Epoch(claim.task_key)) {
    return nullptr;
  } else if (queued_ + running_ >= uint64_t{max_queue_} + workers_) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the queue is full at its limit of ", max_queue_, " jobs (--max-queue); try again later"));
  } else {
    flight = std::make_shared<Flight>();
    flight->claim = claim;
    flight->work = std::move(work);
    flights_.emplace(claim.flight_key, flight);
    ++queued_;
    Enqueue(flight, caller);
  }
  flight->waiters.push_back(&caller);
  return std::make_unique<Ticket>(*this, std::move(flight), caller, is_first);
}

size_t Scheduler::EpochSlot(const Digest& key) {
  uint16_t slot = 0;
  std::memcpy(&slot, key.view().data(), sizeof slot);
  return slot;
}

void Scheduler::RunJobs() {
  while (true) {
    std::shared_ptr<Flight> flight;
    Work work;
    {
      const absl::MutexLock lock(&mutex_, absl::Condition(this, &Scheduler::HasTurn));
      if (is_stopping_) return;
      flight = NextTurn();
      work.swap(flight->work);
      if (!work) continue;
      --queued_;
      ++running_;
    }
    auto outcome = std::make_shared<const Outcome>(work([&] { return flight->is_wanted.load(); }));
    const absl::MutexLock lock(&mutex_);
    --running_;
    ++epochs_[EpochSlot(flight->claim.task_key)];
    Forget(*flight);
    flight->outcome = std::move(outcome);
    for (Caller* waiter : flight->waiters) waiter->Wake();
  }
}

void Scheduler::Enqueue(const std::shared_ptr<Flight>& flight, const Caller& caller) {
  flight->is_background = caller.terms().is_background;
  Queue& queue = flight->is_background ? background_ : queues_[caller.terms().name];
  if (queue.empty() && !flight->is_background) turns_.push_back(caller.terms().name);
  queue.push_back(flight);
}

// Background jobs leave a worker free for whoever comes next, if there is more than one.
bool Scheduler::HasTurn() const {
  return is_stopping_ || !turns_.empty() ||
         (!background_.empty() && running_ < std::max(workers_ - 1, 1U));
}

std::shared_ptr<Scheduler::Flight> Scheduler::NextTurn() {
  Queue& queue = turns_.empty() ? background_ : queues_[turns_.front()];
  std::shared_ptr<Flight> flight = std::move(queue.front());
  queue.pop_front();
  if (turns_.empty()) return flight;
  if (queue.empty()) {
    queues_.erase(turns_.front());
  } else {
    turns_.push_back(turns_.front());
  }
  turns_.pop_front();
  return flight;
}

void Scheduler::Forget(const Flight& flight) {
  const auto found = flights_.find(flight.claim.flight_key);
  if (found != flights_.end() && found->second.get() == &flight) flights_.erase(found);
}

}  // namespace cubind
