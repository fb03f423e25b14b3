#pragma once

#include <cmath>
#include <cstdint>

#include "absl/strings/string_view.h"

namespace cubind {

// The tightest limits of a process's control groups, of either version and at any depth.
struct GroupLimits {
  // Takes the texts of its files `cgroup` and `mountinfo` in /proc.
  static GroupLimits Read(absl::string_view membership, absl::string_view mounts);

  double cores = HUGE_VAL;
  double memory = HUGE_VAL;
};

// How many jobs of `job_memory` bytes this machine or container can run at once.
uint32_t DefaultWorkerCount(uint64_t job_memory);

// How much of its memory precompiled headers may take.
uint64_t DefaultPchMemory();

}  // namespace cubind
