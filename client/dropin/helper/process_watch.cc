#include "client/dropin/helper/process_watch.h"

#include <csignal>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/file.h"

namespace cubind::dropin {
namespace {

// Positions in /proc/PID/stat, counted from the field after the command's name.
constexpr size_t kState = 0;
constexpr size_t kThreadCount = 17;
constexpr size_t kStartTime = 19;

constexpr size_t kSweepPeriod = 4096;

// Nothing if the process has ended; "" if it runs but /proc does not show it.
std::optional<std::string> StartTimeOf(pid_t process) {
  const absl::StatusOr<std::string> stat = ReadFile(absl::StrCat("/proc/", process, "/stat"));
  if (!stat.ok()) return kill(process, 0) == 0 ? std::optional<std::string>("") : std::nullopt;
  const std::vector<std::string> fields =
      absl::StrSplit(stat->substr(stat->rfind(')') + 1), ' ', absl::SkipEmpty());
  // A process whose main thread has left also shows as a zombie.
  if (fields.size() <= kStartTime ||
      (fields[kState] == "Z" && (fields[kThreadCount] == "1" || fields[kThreadCount] == "0"))) {
    return std::nullopt;
  }
  return fields[kStartTime];
}

}  // namespace

void ProcessWatch::Add(pid_t process) {
  if (process <= 0) return;  // It is in a PID namespace that this process cannot see into.
  // AnyRuns stops at the first that runs, and a script can start millions beside it.
  if (++added_ % kSweepPeriod == 0) {
    std::erase_if(processes_,
                  [](const auto& known) { return StartTimeOf(known.first) != known.second; });
  }
  if (auto start = StartTimeOf(process)) processes_[process] = *std::move(start);
}

bool ProcessWatch::AnyRuns() {
  while (!processes_.empty()) {
    const auto first = processes_.begin();
    if (StartTimeOf(first->first) == first->second) return true;
    processes_.erase(first);
  }
  return false;
}

}  // namespace cubind::dropin
