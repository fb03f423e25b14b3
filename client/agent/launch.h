#pragma once

#include <string>

#include "absl/status/status.h"

namespace cubind::agent {

struct RunOptions {
  bool summary = false;
  bool verify = false;
  std::string report;
  // A report that is there stays until this run has a call to count.
  bool spares_earlier_report = false;
  // If set, the agent writes a line to it for each call that is no hit, and those below.
  int misses_fd = -1;
};

inline constexpr char kSawCallLine[] = "saw a call";  // At the first call of any kind.
inline constexpr char kSawAllLine[] = "saw all";      // As the agent ends in good order.

// It starts a line that names a compiler which is not served.
inline constexpr char kLoadedLine[] = "loaded ";

// Starts an agent, and sets this process's environment so that whatever it executes next has the
// shim. The agent takes its Settings from the environment. Call it with no other thread running.
absl::Status PrepareRun(const RunOptions& options);

// Whether this process is in a run whose agent is there. Its variables also reach other machines.
bool IsInRun();

// The agent is started as `cubind-agent PID SOCKET OUTER REPORT LETTERS`, with these
// descriptors. OUTER is the socket of a run around this one that counts its calls, or empty.
inline constexpr char kSummaryLetter = 's';
inline constexpr char kVerifyLetter = 'v';
inline constexpr char kSparingLetter = 'e';
inline constexpr int kListenerFd = 3;
inline constexpr int kSummaryFd = 4;  // Closed if neither a summary nor a report is wanted.
inline constexpr int kMissesFd = 5;   // Closed without RunOptions::misses_fd.

}  // namespace cubind::agent
