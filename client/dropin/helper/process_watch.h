#pragma once

#include <sys/types.h>

#include <map>
#include <string>

namespace cubind::dropin {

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

}  // namespace cubind::dropin
