#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "cache/tier.h"

namespace cubind {

// One result that a program got.
struct TrailStep {
  // As Tool::SubjectOf gives it, and a digest of the options. Both are cut short.
  uint64_t subject = 0;
  uint64_t variant = 0;
  Digest result_key;
};

// What each of the latest runs of programs asked for, in order. Thread-safe.
class Trails {
 public:
  static constexpr size_t kMaxTrails = 256;
  static constexpr size_t kMaxSteps = 1024;

  explicit Trails(Tier& cache) : cache_(cache) {}

  // Returns false if the run has had this result before. Only a new one is described.
  bool Append(const std::string& run, const Digest& result_key,
              absl::FunctionRef<TrailStep()> describe);

  // For a step of `run`: the rests of other runs' trails that start with a step of its subject, the
  // likeliest first.
  std::vector<std::vector<TrailStep>> SequelsOf(const std::string& run, const TrailStep& step);

  // Stores the trails that have grown. Only one thread may call this and SequelsOf.
  void Save();

 private:
  struct Trail {
    // Empty for one that an earlier daemon saved.
    std::string run;
    int64_t start_ns = 0;
    std::vector<TrailStep> steps;
    absl::flat_hash_set<Digest> result_keys;
    size_t saved_steps = 0;
    // Which of the cache's kMaxTrails lists holds it.
    std::optional<size_t> slot;
  };

  void LoadOnce();
  void DropOne() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns the slots that it has set free.
  std::vector<size_t> GiveSlot(Trail& trail) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Tier& cache_;
  bool is_loaded_ = false;

  absl::Mutex mutex_;
  // Newest first.
  std::list<Trail> trails_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, Trail*> by_run_ ABSL_GUARDED_BY(mutex_);
  bool has_grown_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace cubind
