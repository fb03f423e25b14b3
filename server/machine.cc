#include "server/machine.h"

#include <sched.h>
#include <unistd.h>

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

std::optional<double> ContainerMemory() {
  // Version 1 of control groups, then version 2.
  std::optional<double> least =
      NumberIn(std::string(kCgroupRoot) + "/memory/memory.limit_in_bytes");
  for (const std::string& group : ControlGroups()) {
    const std::optional<double> bytes = NumberIn(group + "/memory.max");
    if (bytes && (!least || *bytes < *least)) least = bytes;
  }
  return least;
}

}  // namespace

uint32_t DefaultWorkerCount(uint64_t job_memory) {
  cpu_set_t cpus;
  double count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
  const auto limit_cores = [&](std::optional<double> quota, std::optional<double> period) {
    if (quota && period) count = std::min(count, std::ceil(*quota / *period));
  };
  for (const std::string& group : ControlGroups()) {
    limit_cores(NumberIn(group + "/cpu.max", 0), NumberIn(group + "/cpu.max", 1));
  }
  const std::string root = kCgroupRoot;
  limit_cores(NumberIn(root + "/cpu/cpu.cfs_quota_us"), NumberIn(root + "/cpu/cpu.cfs_period_us"));
  // One process out of memory can end the whole container, so the jobs' limits must add up.
  if (const std::optional<double> bytes = ContainerMemory()) {
    count = std::min(count, (*bytes - kDaemonMemory) / static_cast<double>(job_memory));
  }
  return static_cast<uint32_t>(std::max(count, 1.0));
}

uint64_t DefaultPchMemory() {
  const double installed = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  const double memory = std::min(installed, ContainerMemory().value_or(installed));
  return std::min(static_cast<uint64_t>(memory / 12), uint64_t{2} << 30);
}

}  // namespace cubind
