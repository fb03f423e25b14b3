#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace cubind {

// What a process has inherited, cannot lift, and may feel: its hard limits that are lower than a
// daemon can use, and its niceness.
class HardLimits {
 public:
  static HardLimits OfThisProcess();
  // Reads what ToString wrote, and skips any other word.
  static HardLimits Parse(absl::string_view text);

  // Such as "fsize=1000000 nice=10", in prlimit's words. Empty if there are none.
  std::string ToString() const;
  // `status`, with the limits that may have caused it.
  absl::Status Explain(const absl::Status& status) const;
  // Whether at least one of these is tighter than `other`'s.
  bool HasTighterThan(const HardLimits& other) const;

 private:
  std::map<std::string, uint64_t> values_;
};

// Raises each limit of this process as far as it may, and asks for an ordinary share of the cores
// and disks. Call it before any thread exists.
void LiftLimits();

// Fails with RESOURCE_EXHAUSTED, naming it, if this process cannot have a few more descriptors or
// another thread. Libraries abort or hang then, and seldom say why.
absl::Status CheckRoomToRun();
absl::Status CheckRoomForThread();

}  // namespace cubind
