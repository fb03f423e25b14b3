#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

namespace cubind::programs {

// The real tool, as a child of this process.
struct ChildCommand {
  std::string program;
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  int out = -1;
  int err = -1;
};

// The exit code of a child that did not get as far as the tool.
inline constexpr int kNotStarted = 213;

// Starts the tool, after `prepare` has returned true in the child. The child dies with this
// process. From now on, a signal that would end this process goes to the child instead.
pid_t StartChild(const ChildCommand& command, const std::function<bool()>& prepare);

// Returns the child's status, as waitpid gives it.
int AwaitChild(pid_t child);

// The last such signal, or 0.
int Interruption();

// The words as execve takes them.
std::vector<char*> PointersTo(const std::vector<std::string>& words);

}  // namespace cubind::programs
