#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "server/counters.h"
#include "server/pch/pch.h"

namespace cubind {

// The daemon's precompiled headers. One is made when a second compile has had the same prologue
// and files, on a thread and a worker that no request waits for. Thread-safe.
class PchPool {
 public:
  PchPool(uint64_t memory_limit, Counters& counters, AttemptRunner run);
  ~PchPool();

  // Runs the job, with a precompiled header if one fits. After any failure that the header could
  // have caused, it runs the job again without. `read` has fetched the `inputs`.
  Outcome Run(const Job& job, Caller& caller, const JobInputs& read,
              absl::Span<const absl::string_view> inputs, const AttemptHooks& hooks);

 private:
  struct Candidate {
    Digest prologue;
    Digest prologue_and_files;
    Job job;
    // What it told of its files, since the client itself has left.
    std::shared_ptr<Caller> caller;
    Verdict verdict;
  };
  struct Entry {
    Digest prologue;
    Digest prologue_and_files;
    std::shared_ptr<const Pch> pch;
    absl::Time last_use;
  };

  std::optional<Digest> KeyOf(const Job& job, const RealPaths& paths,
                              absl::Span<const absl::string_view> inputs) const;
  std::vector<std::shared_ptr<const Pch>> RelativesOf(const Digest& prologue);
  void NoteUse(const std::shared_ptr<const Pch>& pch);
  // Learns from a job that ran without one.
  void Consider(const Digest& prologue, const Job& job, Caller& caller, const Outcome& outcome);
  void MakeInTurn();
  void Make(const Candidate& candidate);
  void Trim() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const uint64_t memory_limit_;
  Counters& counters_;
  const AttemptRunner run_;
  std::atomic<bool> is_stopping_ = false;

  absl::Mutex mutex_;
  // Most recently used first.
  std::list<Entry> entries_ ABSL_GUARDED_BY(mutex_);
  // By prologue and files: how many compiles there were, or that there was one try to make it.
  absl::flat_hash_map<Digest, int> sightings_ ABSL_GUARDED_BY(mutex_);
  std::deque<Candidate> candidates_ ABSL_GUARDED_BY(mutex_);
  std::thread maker_;
};

}  // namespace cubind
