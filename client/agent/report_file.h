#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "base/os/file.h"

namespace cubind::agent {

struct CallCounts {
  void Add(const CallCounts& more, int times = 1);

  int64_t hits = 0;
  int64_t misses = 0;
  int64_t passed_through = 0;
  int64_t microseconds_saved = 0;
};
using CountsByTool = std::map<std::string, CallCounts>;

// One run's part in the file of --report. Runs that have a part at the same time add up, and one
// that comes when no other has starts from nothing.
//
// They keep the sum in a hidden file beside the report, which the last to leave removes. A run
// has a part while it holds a lock on that, so one that is killed has left. Its calls may block.
class ReportFile {
 public:
  explicit ReportFile(std::string path) : path_(std::move(path)) {}

  // Takes part, with all that this run has counted so far, and replaces the report in one step.
  absl::Status Write(const CountsByTool& own);
  void Leave();

 private:
  // Takes the turn to write. Returns false where files cannot be locked.
  bool TakeTurn();
  bool IsAlone() const;
  CountsByTool AddToSum(const CountsByTool& own);

  const std::string path_;
  std::string sum_path_;
  UniqueFd sum_;
  bool has_part_ = false;
  // What this run has added to the sum of that name.
  uint64_t sum_name_ = 0;
  CountsByTool added_;
};

}  // namespace cubind::agent
