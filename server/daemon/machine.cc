#include "server/daemon/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/os/file.h"

namespace cubind {
namespace {

constexpr double kDaemonMemory = 512 << 20;

// One of the numbers in a control file. "max" and -1 mean that there is no limit.
std::optional<double> NumberIn(const std::string& path, size_t position = 0) {
  const std::vector<std::string> words = absl::StrSplit(ReadFile(path).value_or(""), ' ');
  double number = 0;
  if (position >= words.size() || !absl::SimpleAtod(words[position], &number) || number <= 0) {
    return std::nullopt;
  }
  return number;
}

// The folders of the process's control group and of those above it, each of which limits it, in
// version 2 and in the hierarchy of version 1 that has the controller.
std::vector<std::string> GroupsOf(absl::string_view controller, absl::string_view membership,
                                  absl::string_view mounts) {
  const auto names_it = [&](absl::string_view list) {
    return absl::StrContains(absl::StrCat(",", list, ","), absl::StrCat(",", controller, ","));
  };
  std::vector<std::string> folders;
  for (const absl::string_view mount : absl::StrSplit(mounts, '\n')) {
    // ID PARENT DEVICE ROOT FOLDER ... - TYPE SOURCE OPTIONS
    const std::vector<absl::string_view> words = absl::StrSplit(mount, ' ');
    if (words.size() < 10) continue;
    const absl::string_view type = words[words.size() - 3];
    if (type != "cgroup2" && !(type == "cgroup" && names_it(words.back()))) continue;
    for (const absl::string_view line : absl::StrSplit(membership, '\n')) {
      // ID:CONTROLLERS:PATH
      const std::vector<absl::string_view> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
      if (fields.size() < 3 || (type == "cgroup2" ? !fields[1].empty() : !names_it(fields[1])))
        continue;
      // A container sees only its own part of the hierarchy.
      std::string root;
      absl::CUnescape(absl::StripSuffix(words[3], "/"), &root);
      absl::CUnescape(words[4], &folders.emplace_back());
      absl::string_view path = fields[2];
      if (!absl::ConsumePrefix(&path, root)) continue;
      for (const absl::string_view part : absl::StrSplit(path, '/', absl::SkipEmpty())) {
        folders.push_back(absl::StrCat(folders.back(), "/", part));
      }
    }
  }
  return folders;
}

GroupLimits OwnGroupLimits() {
  return GroupLimits::Read(ReadFile("/proc/self/cgroup").value_or(""),
                           ReadFile("/proc/self/mountinfo").value_or(""));
}

}  // namespace

GroupLimits GroupLimits::Read(absl::string_view membership, absl::string_view mounts) {
  GroupLimits limits;
  const auto limit_cores = [&](std::optional<double> quota, std::optional<double> period) {
    if (quota && period) limits.cores = std::min(limits.cores, *quota / *period);
  };
  for (const std::string& group : GroupsOf("cpu", membership, mounts)) {
    limit_cores(NumberIn(group + "/cpu.max", 0), NumberIn(group + "/cpu.max", 1));
    limit_cores(NumberIn(group + "/cpu.cfs_quota_us"), NumberIn(group + "/cpu.cfs_period_us"));
  }
  for (const std::string& group : GroupsOf("memory", membership, mounts)) {
    for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
      limits.memory = std::min(limits.memory, NumberIn(group + file).value_or(HUGE_VAL));
    }
  }
  return limits;
}

uint32_t DefaultWorkerCount(uint64_t job_memory) {
  cpu_set_t cpus;
  const double cores = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
  const GroupLimits limits = OwnGroupLimits();
  // One process out of memory can end the whole container, so the jobs' limits must add up.
  const double jobs = (limits.memory - kDaemonMemory) / static_cast<double>(job_memory);
  return static_cast<uint32_t>(std::max(std::min({cores, std::ceil(limits.cores), jobs}), 1.0));
}

uint64_t DefaultPchMemory() {
  const double installed = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  const double memory = std::min(installed, OwnGroupLimits().memory);
  return std::min(static_cast<uint64_t>(memory / 12), uint64_t{2} << 30);
}

}  // namespace cubind
