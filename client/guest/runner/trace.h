#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "client/guest/runner/written_files.h"
#include "client/wire/tool_messages.h"

namespace cubind::runner {

// Makes a report out of the system calls of a tool's processes.
class Trace {
 public:
  Trace(std::string working_directory, const std::vector<OutputFile>& outputs);

  // A seccomp filter that gives `action` for each call that Add wants to see.
  static std::vector<sock_filter> Filter(uint32_t action);
  static bool Wants(int call_number);

  // The thread must be stopped at the start of the call.
  void Add(pid_t thread, const seccomp_data& call);
  void NoteEndOfProcess() { written_.guard().LookForEnds(); }

  bool has_steps() const { return !report_.steps.empty(); }
  // For a tool that was ended before it could start.
  void ForgetSteps();
  // Call it once, when the tool has ended.
  ToolReport Finish();

 private:
  struct WatchedCall;
  static const WatchedCall kWatchedCalls[];

  void AddPath(pid_t thread, const seccomp_data& call, const WatchedCall& watched,
               const std::string& path);
  std::optional<std::string> PathIn(pid_t thread, const seccomp_data& call, int folder, int path);
  void Open(pid_t thread, const std::string& path, uint64_t flags, uint64_t mode);
  void Run(pid_t thread, const std::string& path, uint64_t arguments);
  void HearVariableWatch(pid_t thread, std::string_view message);
  void Connect(pid_t thread, uint64_t address);
  void Retrace(pid_t thread, const std::string& path);
  // Returns whether the path is a folder or a link.
  bool StepTo(pid_t thread, const std::string& path);
  mode_t TypeOf(const std::string& path);
  void Note(FileAccess::Kind kind, const std::string& path);
  void Object(const std::string& reason);

  const std::string working_directory_;
  bool has_changed_folder_ = false;
  WrittenFiles written_;
  std::unordered_set<std::string> noted_;
  std::unordered_map<std::string, mode_t> types_;
  // The folder that each thread's walk along a path has come to, or "".
  std::unordered_map<pid_t, std::string> walks_;
  // Each process's latest place among the report's steps.
  std::unordered_map<pid_t, size_t> steps_;
  ToolReport report_;
};

}  // namespace cubind::runner
