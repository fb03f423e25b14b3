#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "base/plain/files.h"
#include "client/guest/runner/trace.h"

namespace cubind::runner {

// Shows a Trace the system calls of a tool and all its processes. It takes over this process's
// children and its SIGCHLD.
class Observer {
 public:
  // Calls `become_tool` in a child, and returns the child's status as waitpid gives it. Returns
  // nothing if the kernel allows no way to observe it.
  std::optional<int> Run(const std::function<void()>& become_tool, Trace& trace);

  // A process that the tool has left behind, such as a compiler's server, keeps the seccomp filter,
  // and could open no file without this process. AttendThoseLeft returns once the last has ended,
  // and needs only these descriptors.
  bool HasProcessesLeft();
  std::vector<int> Descriptors() const;
  void AttendThoseLeft();

 private:
  // From the fastest to the slowest.
  enum class Way : uint8_t { kListener, kFilteredPtrace, kPtrace };

  void Start(const std::function<void()>& become_tool);
  // Waits for something to do, and does it. Returns false if no process is left.
  bool Attend(Trace* trace);
  void Answer(Trace* trace) const;
  // Returns as waitpid does.
  pid_t Reap(int flags, Trace* trace);
  // Does not wait. Returns false if no process is left.
  bool ReapAll(Trace* trace);

  Way way_ = Way::kListener;
  pid_t tool_ = -1;
  std::optional<int> status_;
  UniqueFd listener_;
  UniqueFd child_events_;
  bool has_other_listener_ = false;
  bool has_options_ = false;
};

}  // namespace cubind::runner
