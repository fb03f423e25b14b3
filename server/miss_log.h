#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "cache/result_cache.h"

namespace cubind {

// Remembers the latest misses, to say later how each differed from its nearest entry.
// Thread-safe.
class MissLog {
 public:
  explicit MissLog(ResultCache& cache) : cache_(cache) {}

  // Call it before the result is stored.
  void Add(const records::Recipe& recipe, bool uses_clock);
  v1::ExplainResponse Explain(size_t limit);

 private:
  struct Miss {
    absl::Time time;
    std::string recipe;                  // Serialised, which is several times smaller.
    std::vector<std::string> relatives;  // The recipes of its name that there were.
    bool uses_clock = false;
  };

  std::vector<std::string> ReasonsFor(const Miss& miss, const records::Recipe& recipe);

  ResultCache& cache_;
  absl::Mutex mutex_;
  std::deque<std::shared_ptr<const Miss>> misses_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
