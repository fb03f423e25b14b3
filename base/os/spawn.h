#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace cubind {

struct SpawnRequest {
  std::string program;
  // The program's open file, or -1. That file is run, whatever its path holds by now.
  int program_file = -1;
  std::vector<std::string> arguments;  // The program's name first.
  std::vector<std::string> environment;
  // Its standard streams, or -1 for /dev/null.
  int input = -1;
  int output = -1;
  int error = -1;
  // Empty for the caller's own.
  std::string working_directory;
};

// Starts a program in a session of its own, with none of the caller's other descriptors, signal
// handling or terminal. Safe in a process with threads.
absl::StatusOr<pid_t> Spawn(const SpawnRequest& request);

// As ps shows it: 'T' if it is stopped, 'Z' if it has ended. 0 if it cannot be seen.
char ProcessState(pid_t process);

// Safe between fork and exec.
void CloseDescriptorsFrom(int first);

}  // namespace cubind
