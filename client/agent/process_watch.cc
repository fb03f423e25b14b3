#include "client/agent/process_watch.h"

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/os/file.h"
#include "client/wire/run.h"

namespace cubind::agent {
namespace {

// Positions in /proc/PID/stat, counted from the field after the command's name.
constexpr size_t kState = 0;
constexpr size_t kParent = 1;
constexpr size_t kProcessorTimes = 11;  // Four of them, with those of children that have ended.
constexpr size_t kThreadCount = 17;
constexpr size_t kStartTime = 19;

constexpr size_t kSweepPeriod = 4096;
constexpr size_t kNearestDescendants = 16;
constexpr size_t kMaxDescendants = 1024;

std::string ProcessFile(pid_t process, absl::string_view name) {
  return ReadFile(absl::StrCat("/proc/", process, "/", name)).value_or("");
}

// Empty if /proc does not show the process.
std::vector<std::string> FieldsOf(pid_t process) {
  const std::string stat = ProcessFile(process, "stat");
  return absl::StrSplit(stat.substr(stat.rfind(')') + 1), ' ', absl::SkipEmpty());
}

// The process, and then its descendants, the nearest first.
std::vector<pid_t> FamilyOf(pid_t process, size_t max_descendants) {
  std::vector<pid_t> family = {process};
  for (size_t i = 0; i < family.size() && family.size() <= max_descendants; ++i) {
    std::error_code error;
    for (std::filesystem::directory_iterator
             thread(absl::StrCat("/proc/", family[i], "/task"), error),
         end;
         !error && thread != end; thread.increment(error)) {
      const std::string children = ReadFile(thread->path() / "children").value_or("");
      for (absl::string_view word : absl::StrSplit(children, ' ', absl::SkipEmpty())) {
        if (pid_t child = 0; absl::SimpleAtoi(word, &child)) family.push_back(child);
      }
    }
  }
  family.resize(std::min(family.size(), max_descendants + 1));
  return family;
}

bool IsOfRun(pid_t process, const std::string& socket_name) {
  const std::string variables = ProcessFile(process, "environ");
  if (absl::StrContains(variables, kSocketVariable)) {
    return absl::StrContains(variables, socket_name) && absl::StrContains(variables, kShimFile);
  }
  // A process that sets its title overwrites them, and may be of any run.
  return !absl::StrContains(variables, "PATH=") &&
         absl::StrContains(ProcessFile(process, "maps"), kShimFile);
}

// Nothing if the process has ended; "" if it runs but /proc does not show it.
std::optional<std::string> StartTimeOf(pid_t process) {
  const std::vector<std::string> fields = FieldsOf(process);
  if (fields.empty()) return kill(process, 0) == 0 ? std::optional<std::string>("") : std::nullopt;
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

std::vector<pid_t> FindProcessesOfRun(const std::string& socket_name) {
  std::vector<pid_t> found;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; !error && entry != end;
       entry.increment(error)) {
    pid_t process = 0;
    if (absl::SimpleAtoi(entry->path().filename().string(), &process) &&
        IsOfRun(process, socket_name)) {
      found.push_back(process);
    }
  }
  return found;
}

pid_t ParentOf(pid_t process) {
  const std::vector<std::string> fields = FieldsOf(process);
  pid_t parent = 0;
  return fields.size() > kParent && absl::SimpleAtoi(fields[kParent], &parent) ? parent : -1;
}

std::string ProcessorTimesOfFamily(pid_t process) {
  std::string times;
  for (const pid_t member : FamilyOf(process, kMaxDescendants)) {
    const std::vector<std::string> fields = FieldsOf(member);
    if (fields.size() < kProcessorTimes + 4) continue;
    for (size_t i = 0; i < 4; ++i) absl::StrAppend(&times, fields[kProcessorTimes + i], " ");
  }
  return times;
}

bool HasLoadedDriver(pid_t process) {
  return std::ranges::any_of(FamilyOf(process, kNearestDescendants), [](pid_t member) {
    return absl::StrContains(ProcessFile(member, "maps"), "/libcuda.so");
  });
}

}  // namespace cubind::agent
