#pragma once

#include <sys/types.h>

#include <functional>
#include <vector>

namespace cubind::runner {

// The exit code of a child whose `run` returned.
inline constexpr int kNotStarted = 213;

// Calls `run` in a child, which dies with this process. From now on, a signal that would end this
// process goes to the child instead.
pid_t StartChild(const std::function<void()>& run);

// Ends that passing on of signals, since the child's id may be used again.
void ForgetChild();

// The last such signal, or 0.
int Interruption();

// Closes every descriptor but these, and leaves the caller's session and folder.
void Detach(const std::vector<int>& kept);

}  // namespace cubind::runner
