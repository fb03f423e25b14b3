#pragma once

#include <cmath>

#include "absl/strings/string_view.h"

namespace cubind {

// The tightest limits of a process's control groups, of either version and at any depth.
struct GroupLimits {
  // Takes the texts of its files `cgroup` and `mountinfo` in /proc.
  static GroupLimits Read(absl::string_view membership, absl::string_view mounts);
  static GroupLimits OfThisProcess();

  double cores = HUGE_VAL;
  double memory = HUGE_VAL;
  double free_memory = HUGE_VAL;
};

// How many bytes more this process and its children could take, of the machine's and within the
// limits of its groups.
double FreeMemory();

}  // namespace cubind
