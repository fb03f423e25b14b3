#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <map>

#include "absl/base/thread_annotations.h"
#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

// How many jobs took how long.
struct JobTimes {
  static constexpr std::array kUpperBounds = {0.01, 0.025, 0.05, 0.1,  0.25, 0.5,   1.0,
                                              2.5,  5.0,   10.0, 30.0, 60.0, 120.0, 300.0};

  // The last is for jobs above every bound.
  std::array<uint64_t, kUpperBounds.size() + 1> counts{};
  double total_seconds = 0;
};

// What the daemon has done since it started. Thread-safe.
class Counters {
 public:
  // `field` is one of v1::Stats. proto/stats_table.h says how it is shown.
  void Add(int field, double amount = 1) { totals_.at(field) += amount; }
  double Total(int field) const { return totals_.at(field); }

  void AddHit(v1::Origin tier) { ++hits_.at(tier); }
  uint64_t Hits(v1::Origin tier) const { return hits_.at(tier); }

  // `tool` must be a literal.
  void AddJobTime(absl::string_view tool, double seconds) {
    const absl::MutexLock lock(&mutex_);
    JobTimes& times = times_[tool];
    const auto& bounds = JobTimes::kUpperBounds;
    ++times.counts[std::ranges::lower_bound(bounds, seconds) - bounds.begin()];
    times.total_seconds += seconds;
  }
  JobTimes TimesOf(absl::string_view tool) {
    const absl::MutexLock lock(&mutex_);
    return times_[tool];
  }

 private:
  static constexpr size_t kFields = 64;

  std::array<std::atomic<double>, kFields> totals_{};
  std::array<std::atomic<uint64_t>, v1::Origin_ARRAYSIZE> hits_{};
  absl::Mutex mutex_;
  std::map<absl::string_view, JobTimes> times_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
