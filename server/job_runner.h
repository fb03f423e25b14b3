#pragma once

#include <functional>

#include "base/limits.h"
#include "cache/result_cache.h"
#include "server/caller.h"
#include "server/counters.h"
#include "server/job.h"
#include "server/miss_log.h"

namespace cubind {

class JobFiles;

// Runs one job on a worker and stores its result. Thread-safe.
class JobRunner {
 public:
  JobRunner(const Limits& limits, ResultCache& cache, Counters& counters, MissLog& misses)
      : limits_(limits), cache_(cache), counters_(counters), misses_(misses) {}

  Outcome Run(const Job& job, Caller& caller, const std::function<bool()>& is_wanted);

 private:
  absl::StatusOr<WorkerResult> RunOnWorker(const Job& job, JobFiles& files,
                                           const std::function<bool()>& is_wanted, double& seconds);
  void CountFault(const absl::Status& status);

  const Limits& limits_;
  ResultCache& cache_;
  Counters& counters_;
  MissLog& misses_;
};

}  // namespace cubind
