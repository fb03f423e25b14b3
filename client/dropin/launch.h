#pragma once

#include "absl/status/status.h"

namespace cubind::dropin {

struct RunOptions {
  bool summary = false;
  bool verify = false;
};

// Starts a helper, and sets this process's environment so that whatever it executes next has the
// shim. The helper takes its Settings from the environment. Call it with no other thread running.
absl::Status PrepareRun(const RunOptions& options);

// The helper is started as `cubind-run-helper PID verify|serve`, with these descriptors.
inline constexpr char kVerifyArgument[] = "verify";
inline constexpr int kListenerFd = 3;
inline constexpr int kSummaryFd = 4;  // Closed if no summary is wanted.

}  // namespace cubind::dropin
