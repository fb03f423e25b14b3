#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/caller/caller.h"
#include "server/tool/outcome.h"

namespace cubind {

// Runs each distinct job once, however many ask, a fixed number at a time. Callers take turns,
// background jobs go after theirs, and guesses last. A guess gives its worker up to any job that
// would otherwise wait. Thread-safe.
class Scheduler {
  struct Flight;

 public:
  // Its argument says whether the job is still wanted.
  using Work = std::function<Outcome(const std::function<bool()>& is_wanted)>;

  // One caller's interest in a job. When the last is destroyed, the job is dropped or stopped.
  class Ticket {
   public:
    Ticket(Scheduler& scheduler, std::shared_ptr<Flight> flight, Caller& caller, bool is_first)
        : scheduler_(scheduler), flight_(std::move(flight)), caller_(caller), is_first_(is_first) {}
    Ticket(const Ticket&) = delete;
    ~Ticket();

    // Whether the job is this caller's own work.
    bool is_first() const { return is_first_; }
    // Null unless the job was started as a guess.
    const records::Recipe* premise() const { return flight_->premise.get(); }
    // Null until the job has ended. The caller is woken then.
    std::shared_ptr<const Outcome> outcome() const;
    // Ends a job of JoinOrLead that is this caller's own.
    void Finish(Outcome outcome);

   private:
    Scheduler& scheduler_;
    const std::shared_ptr<Flight> flight_;
    Caller& caller_;
    const bool is_first_;
  };

  // Names a job, and when the cache was last searched for it.
  struct Claim {
    Digest task_key;
    // Equal for requests that may share the job.
    Digest flight_key;
    uint64_t epoch = 0;
  };

  Scheduler(uint32_t workers, uint32_t max_queue);
  ~Scheduler();

  // Read it before looking in the cache.
  uint64_t Epoch(const Digest& task_key) const { return epochs_[EpochSlot(task_key)]; }

  // Joins the job, or queues `work` as that job. Returns null if one for the task may have ended
  // since the epoch, so that the cache has to be searched again.
  absl::StatusOr<std::unique_ptr<Ticket>> Join(const Claim& claim, Caller& caller, Work work);

  // The same for a job that takes no worker: the first caller does it, and calls Finish. One that
  // may not lead fails with PERMISSION_DENIED where it would be the first.
  absl::StatusOr<std::unique_ptr<Ticket>> JoinOrLead(const Claim& claim, Caller& caller,
                                                     bool may_lead);

  uint64_t queued() const { return queued_; }
  uint64_t running() const { return running_; }

 private:
  struct Flight {
    Claim claim;
    Work work;  // Empty once it has started or been dropped.
    std::vector<Caller*> waiters;
    std::atomic<bool> is_wanted = true;
    bool is_background = false;
    std::shared_ptr<const records::Recipe> premise;
    // It is on its way out, and no longer counts as running.
    bool is_displaced = false;
    std::shared_ptr<const Outcome> outcome;
  };
  using Queue = std::deque<std::shared_ptr<Flight>>;

  static size_t EpochSlot(const Digest& key);
  void RunJobs();
  void Enqueue(const std::shared_ptr<Flight>& flight, const Caller& caller)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void DisplaceGuess() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasTurn() const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  std::shared_ptr<Flight> NextTurn() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void End(Flight& flight, std::shared_ptr<const Outcome> outcome)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Forget(const Flight& flight) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const uint32_t workers_;
  const uint32_t max_queue_;
  std::array<std::atomic<uint64_t>, 1 << 16> epochs_{};
  std::atomic<uint64_t> queued_ = 0;
  std::atomic<uint64_t> running_ = 0;

  mutable absl::Mutex mutex_;
  absl::flat_hash_map<Digest, std::shared_ptr<Flight>> flights_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, Queue> queues_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::string> turns_ ABSL_GUARDED_BY(mutex_);
  Queue background_ ABSL_GUARDED_BY(mutex_);
  // These do not count as queued.
  Queue guesses_ ABSL_GUARDED_BY(mutex_);
  Queue running_guesses_ ABSL_GUARDED_BY(mutex_);
  uint32_t displaced_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_stopping_ ABSL_GUARDED_BY(mutex_) = false;
  // It grows under the lock.
  std::vector<std::thread> threads_;
};

}  // namespace cubind
