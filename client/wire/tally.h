#pragma once

#include <string>

#include "client/wire/message.h"

namespace cubind {

// A reason for passing a call through that guests and the agent both give.
inline constexpr char kCodeError[] = "code that does not build";

// The tools that run on workers, as --tool names them.
inline constexpr char kCompilerTool[] = "nvrtc";
inline constexpr char kLinkerTool[] = "nvjitlink";

// What became of one call, for --summary, --report and --fail-on-miss. A guest sends those that the
// run's agent did not see, and so does the agent of a run inside that run.
struct Tally {
  static constexpr MessageKind kKind = MessageKind::kTally;
  enum class Kind : uint8_t {
    kPassed,
    kPassedWithoutMiss,
    kHit,
    kJoin,  // A hit for the summary, but no sign of a warm cache.
    kCompile,
    kLink,
    kLoaded,  // No call: the program loaded the compiler in `name`, which is not served.
    kEnd,     // No call: the process whose id is in `name` is ending.
    kLast = kEnd,
  };

  bool is_hit() const { return kind == Kind::kHit || kind == Kind::kJoin; }
  bool is_passed() const { return kind <= Kind::kPassedWithoutMiss; }

  Kind kind = Kind::kHit;
  std::string name;
  std::string reason;  // For passing it through.
  double seconds_saved = 0;
  std::string tool;
};

}  // namespace cubind
