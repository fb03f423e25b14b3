#include "server/machine.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/file.h"

namespace cubind {
namespace {

constexpr char kCgroupRoot[] = "/sys/fs/cgroup";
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

// The process's own control group and those above it, each of which limits it.
std::vector<std::string> ControlGroups() {
  std::vector<std::string> folders = {kCgroupRoot};
  const std::string membership = ReadFile("/proc/self/cgroup").value_or("");
  for (absl::string_view line : absl::StrSplit(membership, '\n')) {
    if (!absl::ConsumePrefix(&line, "0::")) continue;
    for (absl::string_view part : absl::StrSplit(line, '/', absl::SkipEmpty())) {
      folders.push_back(folders.back() + "/" + std::string(part));
    }
  }
  return folders;
}

}  // namespace

uint32_t DefaultWorkerCount(uint64_t job_memory) {
  cpu_set_t cpus;
  double count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
  const auto limit_cores = [&](std::optional<double> quota, std::optional<double> period) {
    if (quota && period) count = std::min(count, std::ceil(*quota / *period));
  };
  // One process out of memory can end the whole container, so the jobs' limits must add up.
  const auto limit_memory = [&](std::optional<double> bytes) {
    if (bytes) count = std::min(count, (*bytes - kDaemonMemory) / static_cast<double>(job_memory));
  };
  for (const std::string& group : ControlGroups()) {
    limit_cores(NumberIn(group + "/cpu.max", 0), NumberIn(group + "/cpu.max", 1));
    limit_memory(NumberIn(group + "/memory.max"));
  }
  // Version 1 of control groups.
  const std::string root = kCgroupRoot;
  limit_cores(NumberIn(root + "/cpu/cpu.cfs_quota_us"), NumberIn(root + "/cpu/cpu.cfs_period_us"));
  limit_memory(NumberIn(root + "/memory/memory.limit_in_bytes"));
  return static_cast<uint32_t>(std::max(count, 1.0));
}

}  // namespace cubind
