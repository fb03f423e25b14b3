#include "base/os/control_groups.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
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

// The number on the line that starts with `start`, or 0.
double NumberAfter(const std::string& lines, const std::string& start) {
  const size_t at = ("\n" + lines).find("\n" + start);
  return at == std::string::npos ? 0 : std::strtod(&lines[at + start.size()], nullptr);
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
    const bool is_old = access((group + "/memory.max").c_str(), F_OK) != 0;
    const auto limit = NumberIn(group + (is_old ? "/memory.limit_in_bytes" : "/memory.max"));
    if (!limit) continue;
    // The kernel drops cached files before it kills a process.
    const std::string counts = ReadFile(group + "/memory.stat").value_or("");
    const std::string total = is_old ? "total_" : "";
    const double used =
        NumberIn(group + (is_old ? "/memory.usage_in_bytes" : "/memory.current")).value_or(0) -
        NumberAfter(counts, total + "active_file ") - NumberAfter(counts, total + "inactive_file ");
    limits.memory = std::min(limits.memory, *limit);
    limits.free_memory = std::min(limits.free_memory, *limit - used);
  }
  return limits;
}

GroupLimits GroupLimits::OfThisProcess() {
  return Read(ReadFile("/proc/self/cgroup").value_or(""),
              ReadFile("/proc/self/mountinfo").value_or(""));
}

double FreeMemory() {
  const double kibibytes = NumberAfter(ReadFile("/proc/meminfo").value_or(""), "MemAvailable:");
  return std::min(kibibytes > 0 ? kibibytes * 1024 : HUGE_VAL,
                  GroupLimits::OfThisProcess().free_memory);
}

}  // namespace cubind
