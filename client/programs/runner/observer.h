#pragma once

#include "client/programs/runner/child.h"
#include "client/programs/runner/trace.h"

namespace cubind::programs {

// Runs the tool, and shows `trace` the calls of all its processes: through seccomp's user
// notification, else through ptrace. Returns the tool's status, as waitpid gives it. The exit code
// is kNotStarted if the kernel allows neither.
int RunObserved(const ChildCommand& command, Trace& trace);

}  // namespace cubind::programs
