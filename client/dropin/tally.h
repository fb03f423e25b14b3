#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cubind::dropin {

// What became of a call that a run's helper did not serve itself, for its --summary and
// --fail-on-miss. It comes from libcubind.so, or from the helper of a run inside that run.
struct Tally {
  enum class Kind : uint32_t {
    kHit,
    kJoin,
    kCompile,
    kLink,
    kPassed,
    kPassedWithoutMiss,
    kEnd,  // No call: the process whose id is in `name` is ending.
    kLast = kEnd,
  };

  Kind kind = Kind::kHit;
  std::string name;
  std::string reason;  // For passing it through.
  uint64_t microseconds_saved = 0;
};

std::optional<Tally> DecodeTally(std::string_view frame);

// The socket of the run that this process is in, or "" if there is none or it counts nothing.
std::string CountingRun();

// Returns once that run has counted it, so that it is not lost if the program ends next. Waits 3 s
// at most. Does nothing for "". Thread-safe.
void TellRun(const std::string& run, const Tally& tally);

}  // namespace cubind::dropin
