#include "server/daemon/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "base/os/control_groups.h"

namespace cubind {

uint32_t DefaultWorkerCount(uint64_t job_memory) {
  constexpr double kDaemonMemory = 512 << 20;
  cpu_set_t cpus;
  const double cores = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
  const GroupLimits limits = GroupLimits::OfThisProcess();
  // One process out of memory can end the whole container, so the jobs' limits must add up.
  const double jobs = (limits.memory - kDaemonMemory) / static_cast<double>(job_memory);
  return static_cast<uint32_t>(std::max(std::min({cores, std::ceil(limits.cores), jobs}), 1.0));
}

uint64_t DefaultPchMemory() {
  const double installed = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  const double memory = std::min(installed, GroupLimits::OfThisProcess().memory);
  return std::min(static_cast<uint64_t>(memory / 12), uint64_t{2} << 30);
}

}  // namespace cubind
