#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "server/config.h"
#include "server/counters.h"
#include "server/pch.h"

namespace cubind {

// The daemon's precompiled headers. One is made when a second compile has had the same prologue
// and files, on a thread and a worker that no request waits for. Thread-safe.
class PchPool {
 public:
  PchPool(const Config& config, Counters& counters);
  ~PchPool();

  // Compiles the job with a precompiled header, if one fits. Returns nothing otherwise, and after
  // any failure that the header could have caused.
  std::optional<Attempt> TryCompile(const Job& job, absl::Span<const absl::string_view> inputs,
                                    const JobFiles& files, const AttemptHooks& hooks);

  // Learns from a job that ran without one.
  void Consider(const Job& job, absl::Span<const absl::string_view> inputs, Caller& caller,
                const Attempt& attempt);

 private:
  struct Candidate {
    Digest prologue;
    Digest prologue_and_files;
    Job job;
    // What it told of its files, since the client itself has left.
    std::shared_ptr<Caller> caller;
    Outcome outcome;
  };
  struct Entry {
    Digest prologue;
    Digest prologue_and_files;
    std::shared_ptr<const Pch> pch;
    absl::Time last_use;
  };

  std::optional<Digest> KeyOf(const Job& job, absl::Span<const absl::string_view> inputs) const;
  void MakeInTurn();
  void Make(const Candidate& candidate);
  void Trim() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Limits& limits_;
  const uint32_t workers_;
  const uint64_t memory_limit_;
  Counters& counters_;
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
