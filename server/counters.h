#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

namespace cubind {

// How many jobs took how long.
struct JobTimes {
  static constexpr std::array kUpperBounds = {0.01, 0.025, 0.05, 0.1,  0.25, 0.5,   1.0,
                                              2.5,  5.0,   10.0, 30.0, 60.0, 120.0, 300.0};

  void Add(double seconds) {
    ++counts[std::ranges::lower_bound(kUpperBounds, seconds) - kUpperBounds.begin()];
    total_seconds += seconds;
  }

  // The last is for jobs above every bound.
  std::array<std::atomic<uint64_t>, kUpperBounds.size() + 1> counts{};
  std::atomic<double> total_seconds = 0;
};

// What the daemon has done since it started. Stats in cubind.proto describes each.
struct Counters {
  using Counter = std::atomic<uint64_t>;

  Counter compiles = 0;
  Counter links = 0;
  Counter hits = 0;
  Counter shared_hits = 0;
  Counter misses = 0;
  Counter joins = 0;
  Counter code_errors = 0;
  Counter worker_crashes = 0;
  Counter job_timeouts = 0;
  Counter job_memory_kills = 0;
  Counter round_trips = 0;
  Counter uploaded_bytes = 0;
  Counter precompiled_headers = 0;
  Counter precompiled_header_uses = 0;
  std::atomic<double> seconds_saved = 0;
  JobTimes compile_times;
  JobTimes link_times;
};

}  // namespace cubind
