#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

namespace cubind::agent {

// Knows whether processes that are not this one's children still run. A zombie does not.
class ProcessWatch {
 public:
  void Add(pid_t process);
  bool AnyRuns();

 private:
  // With the start time of each, since ids are used again.
  std::map<pid_t, std::string> processes_;
  size_t added_ = 0;
};

// The processes that belong to the run with this socket, and so may yet compile. They do not say
// that they exist, so all of /proc is searched.
std::vector<pid_t> FindProcessesOfRun(const std::string& socket_name);

// -1 if it is not known.
pid_t ParentOf(pid_t process);

// A text that changes when the process or a descendant runs. Empty if /proc does not show them.
std::string ProcessorTimesOfFamily(pid_t process);

// Whether the process, or one of its nearest descendants, has loaded the GPU's driver.
bool HasLoadedDriver(pid_t process);

}  // namespace cubind::agent
