#include "server/run/scheduler.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <system_error>

namespace cubind {
namespace {

// Made beforehand, since they are needed when nothing can be made.
std::shared_ptr<const Outcome> Shortage(const char* what) {
  return std::make_shared<const Outcome>(Outcome::Of(absl::ResourceExhaustedError(what)));
}

}  // namespace

Scheduler::Ticket::~Ticket() {
  Work dropped;  // Destroyed after the lock is released.
  const absl::MutexLock lock(&scheduler_.mutex_);
  flight_->waiters.erase(std::ranges::find(flight_->waiters, &caller_));
  if (!flight_->waiters.empty() || flight_->outcome) return;
  flight_->is_wanted = false;
  scheduler_.Forget(*flight_);
  dropped.swap(flight_->work);
  if (dropped && !flight_->premise) --scheduler_.queued_;
}

std::shared_ptr<const Outcome> Scheduler::Ticket::outcome() const {
  const absl::MutexLock lock(&scheduler_.mutex_);
  return flight_->outcome;
}

void Scheduler::Ticket::Finish(Outcome outcome) {
  auto shared = std::make_shared<const Outcome>(std::move(outcome));
  const absl::MutexLock lock(&scheduler_.mutex_);
  scheduler_.End(*flight_, std::move(shared));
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
  const Caller::Terms& terms = caller.terms();
  Work dropped;  // Destroyed after the lock is released.
  const absl::MutexLock lock(&mutex_);
  const auto found = flights_.find(claim.flight_key);
  const bool is_first = found == flights_.end();
  std::shared_ptr<Flight> flight = is_first ? std::make_shared<Flight>() : found->second;
  if (is_first) {
    if (claim.epoch != Epoch(claim.task_key)) return nullptr;
    if (!terms.is_background && queued_ + running_ >= workers_) DisplaceGuess();
    if (!terms.premise && queued_ + running_ >= uint64_t{max_queue_} + workers_) {
      return absl::ResourceExhaustedError(absl::StrCat("the queue is full at its limit of ",
                                                       max_queue_,
                                                       " jobs (--max-queue); try again later"));
    }
    flight->claim = claim;
    flight->work = std::move(work);
    flight->premise = terms.premise;
    flights_.emplace(claim.flight_key, flight);
    if (!terms.premise) ++queued_;
    Enqueue(flight, caller);
  } else if (flight->premise && flight->work && !terms.premise) {
    // A guess that has not started is of no use to one who knows the files.
    dropped.swap(flight->work);
    End(*flight, std::make_shared<const Outcome>(Outcome{Outcome::Deferred()}));
    return nullptr;
  } else if (flight->is_background && flight->work && !terms.is_background) {
    // Someone now waits for it, so it no longer yields.
    Enqueue(flight, caller);
  }
  flight->waiters.push_back(&caller);
  return std::make_unique<Ticket>(*this, std::move(flight), caller, is_first);
}

absl::StatusOr<std::unique_ptr<Scheduler::Ticket>> Scheduler::JoinOrLead(const Claim& claim,
                                                                         Caller& caller,
                                                                         bool may_lead) {
  const absl::MutexLock lock(&mutex_);
  const bool is_first = !flights_.contains(claim.flight_key);
  if (is_first) {
    if (claim.epoch != Epoch(claim.task_key)) return nullptr;
    if (!may_lead) return absl::PermissionDeniedError("");
    flights_.emplace(claim.flight_key, std::make_shared<Flight>()).first->second->claim = claim;
  }
  const std::shared_ptr<Flight>& flight = flights_.at(claim.flight_key);
  flight->waiters.push_back(&caller);
  return std::make_unique<Ticket>(*this, flight, caller, is_first);
}

size_t Scheduler::EpochSlot(const Digest& key) {
  uint16_t slot = 0;
  std::memcpy(&slot, key.view().data(), sizeof slot);
  return slot;
}

void Scheduler::RunJobs() {
  static const auto& no_memory = *new auto(Shortage("the daemon is out of memory"));
  static const auto& no_thread = *new auto(Shortage("the daemon cannot start a thread"));
  while (true) {
    std::shared_ptr<Flight> flight;
    Work work;
    {
      const absl::MutexLock lock(&mutex_, absl::Condition(this, &Scheduler::HasTurn));
      if (is_stopping_) return;
      flight = NextTurn();
      work.swap(flight->work);
      if (!work) continue;
      if (flight->premise) {
        running_guesses_.push_front(flight);
      } else {
        --queued_;
      }
      ++running_;
    }
    std::shared_ptr<const Outcome> outcome;
    try {
      outcome = std::make_shared<const Outcome>(work([&] { return flight->is_wanted.load(); }));
    } catch (const std::bad_alloc&) {
      outcome = no_memory;
    } catch (const std::system_error&) {
      outcome = no_thread;
    }
    const absl::MutexLock lock(&mutex_);
    std::erase(running_guesses_, flight);
    if (flight->is_displaced) {
      --displaced_;
    } else {
      --running_;
    }
    End(*flight, std::move(outcome));
  }
}

void Scheduler::End(Flight& flight, std::shared_ptr<const Outcome> outcome) {
  ++epochs_[EpochSlot(flight.claim.task_key)];
  Forget(flight);
  flight.outcome = std::move(outcome);
  for (Caller* waiter : flight.waiters) waiter->Wake();
}

void Scheduler::Enqueue(const std::shared_ptr<Flight>& flight, const Caller& caller) {
  flight->is_background = caller.terms().is_background;
  Queue& queue = flight->premise         ? guesses_
                 : flight->is_background ? background_
                                         : queues_[caller.terms().name];
  if (queue.empty() && !flight->is_background) turns_.push_back(caller.terms().name);
  queue.push_back(flight);
}

// The one that has got least far, of those that nobody has come to wait for.
void Scheduler::DisplaceGuess() {
  const auto is_guesser = [](const Caller* waiter) { return waiter->terms().premise != nullptr; };
  const auto guess = std::ranges::find_if(running_guesses_, [&](const auto& flight) {
    return !flight->is_displaced && std::ranges::all_of(flight->waiters, is_guesser);
  });
  if (guess == running_guesses_.end()) return;
  (*guess)->is_wanted = false;
  (*guess)->is_displaced = true;
  Forget(**guess);
  --running_;
  try {
    // Its own thread takes a moment to notice.
    if (threads_.size() < workers_ + ++displaced_) threads_.emplace_back(&Scheduler::RunJobs, this);
  } catch (const std::system_error&) {
    return;  // The job then waits for that moment.
  }
}

// Background jobs leave a worker free for whoever comes next, if there is more than one. Guesses
// leave a core for the program that they are made for, if there are several.
bool Scheduler::HasTurn() const {
  return is_stopping_ || (!turns_.empty() && running_ < workers_) ||
         (!background_.empty() && running_ < std::max(workers_ - 1, 1U)) ||
         (background_.empty() && !guesses_.empty() &&
          running_ < (workers_ > 4 ? workers_ - 1 : workers_));
}

std::shared_ptr<Scheduler::Flight> Scheduler::NextTurn() {
  Queue& queue = !turns_.empty()        ? queues_[turns_.front()]
                 : !background_.empty() ? background_
                                        : guesses_;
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
