#pragma once

#include <map>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "base/os/file.h"
#include "client/dropin/tally.h"

namespace cubind::dropin {

// Counts what became of a run's calls, and tells the user at the end. Thread-safe.
class Summary {
 public:
  // Says nothing if `output` is not valid.
  // `misses` is as RunOptions::misses_fd. Each call is also counted by the run at `outer_run`.
  Summary(UniqueFd output, UniqueFd misses, std::string outer_run)
      : output_(std::move(output)), misses_(std::move(misses)), outer_run_(std::move(outer_run)) {}

  // A call that another process dealt with.
  void Count(const Tally& tally);
  void CountHit(double seconds_saved);
  // A hit for the summary, but no sign of a warm cache.
  void CountJoin(double seconds_saved, absl::string_view name);
  void CountBuild(bool is_link, absl::string_view name = "");
  // Counts by the first clause of `message`.
  void CountPassed(absl::string_view message, absl::string_view name = "", bool is_miss = true);
  // Reports a difference at once.
  void CountComparison(absl::string_view name, bool is_same);
  void CountUncomparedLtoIr();
  void CountUncomparedObject();

  // Prints the line, and lets go of the output, so that a pipe's reader sees its end.
  void Finish();
  // Says that no miss has gone unseen.
  void EndMisses();

 private:
  void PassOn(const Tally& tally) ABSL_LOCKS_EXCLUDED(mutex_);
  std::string Line() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Print(absl::string_view line) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteMiss(absl::string_view fate, absl::string_view name, absl::string_view why = "")
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Mutex mutex_;
  UniqueFd output_ ABSL_GUARDED_BY(mutex_);
  const UniqueFd misses_;
  const std::string outer_run_;
  bool has_seen_call_ ABSL_GUARDED_BY(mutex_) = false;
  int hits_ ABSL_GUARDED_BY(mutex_) = 0;
  int compiles_ ABSL_GUARDED_BY(mutex_) = 0;
  int links_ ABSL_GUARDED_BY(mutex_) = 0;
  double seconds_saved_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<std::string, int> passed_ ABSL_GUARDED_BY(mutex_);
  int compared_ ABSL_GUARDED_BY(mutex_) = 0;
  int differences_ ABSL_GUARDED_BY(mutex_) = 0;
  int uncompared_ ABSL_GUARDED_BY(mutex_) = 0;
  int uncompared_objects_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace cubind::dropin
