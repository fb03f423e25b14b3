#pragma once

#include <cstddef>
#include <functional>
#include <vector>

namespace cubind::worker {

// The memory that the parent's warm-up has touched. A fork faults on each such page anew, which
// costs a small compile a third more time, unless that is done before the job comes.
class WarmPages {
 public:
  static WarmPages OfThisProcess();

  // For a fork. Goes on in small steps for as long as `is_idle`.
  void FaultIn(const std::function<bool()>& is_idle) const;

 private:
  struct Run {
    char* start = nullptr;
    size_t size = 0;
    bool is_writable = false;
  };

  std::vector<Run> runs_;
};

}  // namespace cubind::worker
