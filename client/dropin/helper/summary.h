#pragma once

#include <map>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "base/file.h"

namespace cubind::dropin {

// Counts what became of a run's calls, and tells the user at the end. Thread-safe.
class Summary {
 public:
  // Says nothing if `output` is not valid.
  explicit Summary(UniqueFd output) : output_(std::move(output)) {}

  void CountHit(double seconds_saved);
  void CountBuild(bool is_link);
  // Counts by the first clause of `message`.
  void CountPassed(absl::string_view message);
  // Reports a difference at once.
  void CountComparison(absl::string_view name, bool is_same);
  void CountUncomparedLtoIr();

  // Prints the line, and lets go of the output, so that a pipe's reader sees its end.
  void Finish();

 private:
  std::string Line() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Print(absl::string_view line) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Mutex mutex_;
  UniqueFd output_ ABSL_GUARDED_BY(mutex_);
  int hits_ ABSL_GUARDED_BY(mutex_) = 0;
  int compiles_ ABSL_GUARDED_BY(mutex_) = 0;
  int links_ ABSL_GUARDED_BY(mutex_) = 0;
  double seconds_saved_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<std::string, int> passed_ ABSL_GUARDED_BY(mutex_);
  int compared_ ABSL_GUARDED_BY(mutex_) = 0;
  int differences_ ABSL_GUARDED_BY(mutex_) = 0;
  int uncompared_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace cubind::dropin
