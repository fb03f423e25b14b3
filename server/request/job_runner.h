#pragma once

#include <functional>

#include "server/config.h"
#include "server/counters.h"
#include "server/pch/pch_pool.h"
#include "server/request/tiers.h"
#include "server/run/workers.h"

namespace cubind {

// Runs one job, accounts for it, and stores its result. Thread-safe.
class JobRunner {
 public:
  JobRunner(const Config& config, Workers& workers, Tiers& tiers, Counters& counters);

  Outcome Run(const Job& job, Caller& caller, const std::function<bool()>& is_wanted);

 private:
  Outcome Compute(const Job& job, Caller& caller, const std::function<bool()>& is_wanted);
  void CountFailure(const Outcome& outcome);

  Tiers& tiers_;
  Counters& counters_;
  PchPool pch_pool_;
};

}  // namespace cubind
