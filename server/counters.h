#pragma once

#include <atomic>
#include <cstdint>

namespace cubind {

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
};

}  // namespace cubind
