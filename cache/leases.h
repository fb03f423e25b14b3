#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/digest.h"
#include "cache/lease_board.h"

namespace cubind {

// Lets one replica run a job while the others wait for its result. A lease only saves work: when
// the board fails, every replica has its way. Thread-safe.
class Leases {
 public:
  // A job as the board showed it, just before a search of the shared results.
  struct Sighting {
    Digest task_key;
    Digest job_key;
    // Changes whenever a result of the task is shared.
    std::string version;
    bool is_running_elsewhere = false;
  };

  // Is renewed until it is destroyed. A dead replica's lease lapses within seconds.
  class Lease {
   public:
    Lease(Leases& leases, Sighting job);
    Lease(const Lease&) = delete;
    ~Lease();

    // Whether another replica runs the job, or has shared a result since the sighting.
    bool is_refused() const { return is_refused_; }
    void NoteResultShared() { has_shared_ = true; }

   private:
    friend class Leases;
    Leases& leases_;
    const Sighting job_;
    const std::string token_;
    bool is_refused_ = false;
    bool has_shared_ = false;
  };

  // Watches another replica's lease. `wake` is called when it is gone, or after `patience`.
  class Wait {
   public:
    Wait(Leases& leases, const Digest& job_key, absl::Duration patience,
         std::function<void()> wake);
    Wait(const Wait&) = delete;
    ~Wait();

    bool is_over() const { return is_over_; }

   private:
    friend class Leases;
    Leases& leases_;
    const Digest job_key_;
    const absl::Time deadline_;
    const std::function<void()> wake_;
    std::atomic<bool> is_over_ = false;
  };

  explicit Leases(LeaseBoard& board);
  ~Leases();

  Sighting Look(const Digest& task_key, const Digest& job_key);

  uint64_t waits() const { return waits_started_; }

 private:
  void Maintain();
  void Renew();
  void EndWaits();
  bool HasWaitsOrCloses() const ABSL_SHARED_LOCKS_REQUIRED(mutex_);

  LeaseBoard& board_;
  std::atomic<uint64_t> waits_started_ = 0;

  absl::Mutex mutex_;
  absl::flat_hash_set<const Lease*> held_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<Wait*> waits_ ABSL_GUARDED_BY(mutex_);
  bool is_closing_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread maintainer_;
};

}  // namespace cubind
