#pragma once

#include <string>

#include "client/wire/message.h"

// How the autotuners of one host share its processors. The guest sends a TurnQuery and waits for
// the TurnAnswer. Its turn lasts until it hangs up, or has made no progress for some seconds.
namespace cubind {

struct TurnQuery {
  static constexpr MessageKind kKind = MessageKind::kTurnQuery;
  enum class Kind : uint8_t {
    // Any number of guests compile together, or time together. Compiles that have waited in vain
    // for the timings to end get only half of the cores.
    kCompiling,
    kTiming,
    // A core and memory for the compile that `claim` names.
    kOneCompile,
    // The same in place of a process that waits, and would have compiled. It waits for no core.
    kOwnCompile,
    kLast = kOwnCompile,
  };

  Kind kind = Kind::kCompiling;
  std::string claim;
};

struct TurnAnswer {
  static constexpr MessageKind kKind = MessageKind::kTurnAnswer;
  // Not if another guest has the claim, or no core has come free.
  bool is_granted = false;
};

}  // namespace cubind
