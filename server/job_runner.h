#pragma once

#include <functional>

#include "cache/result_cache.h"
#include "server/attempt.h"
#include "server/caller.h"
#include "server/config.h"
#include "server/counters.h"
#include "server/miss_log.h"
#include "server/pch_pool.h"

namespace cubind {

// Runs one job on a worker and stores its result. Thread-safe.
class JobRunner {
 public:
  JobRunner(const Config& config, ResultCache& cache, Counters& counters, MissLog& misses)
      : limits_(config.limits),
        cache_(cache),
        counters_(counters),
        misses_(misses),
        pch_pool_(config, counters) {}

  Outcome Run(const Job& job, Caller& caller, const std::function<bool()>& is_wanted);

 private:
  Attempt Compute(const Job& job, Caller& caller, const std::function<bool()>& is_wanted);
  void CountFault(const absl::Status& status);

  const Limits& limits_;
  ResultCache& cache_;
  Counters& counters_;
  MissLog& misses_;
  PchPool pch_pool_;
};

}  // namespace cubind
