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

#include "client/programs/file_access.h"

namespace cubind::programs {

// Makes a record of file accesses out of the system calls of a tool's processes.
class Trace {
 public:
  // What is in `own_folder`, a real path, the tool made itself.
  Trace(std::string own_folder, std::string working_directory);

  // A seccomp filter that gives `action` for each call that Add wants to see.
  static std::vector<sock_filter> Filter(uint32_t action);

  // The thread must be stopped at the start of the call.
  void Add(pid_t thread, const seccomp_data& call);

  std::vector<FileAccess>& accesses() { return accesses_; }
  // Why the record does not hold all that the tool depends on or did, or "".
  const std::string& obstacle() const { return obstacle_; }

 private:
  std::optional<std::string> PathIn(pid_t thread, int folder, uint64_t address);
  void Open(const std::string& path, uint64_t flags);
  void Write(const std::string& path);
  void Connect(pid_t thread, uint64_t address);
  // Returns whether the path is a folder or a link.
  bool StepTo(pid_t thread, const std::string& path);
  mode_t TypeOf(const std::string& path);
  void Note(FileAccess::Kind kind, const std::string& path);
  void Object(const std::string& reason);
  bool IsOwn(const std::string& path) const;

  const std::string own_folder_;
  const std::string working_directory_;
  bool has_changed_folder_ = false;
  std::unordered_set<std::string> noted_;
  std::unordered_map<std::string, mode_t> types_;
  // The folder that each thread's walk along a path has come to, or "".
  std::unordered_map<pid_t, std::string> walks_;
  std::vector<FileAccess> accesses_;
  std::string obstacle_;
};

}  // namespace cubind::programs
