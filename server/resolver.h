#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "server/cache_search.h"
#include "server/job_runner.h"
#include "server/scheduler.h"
#include "server/shared_tier.h"

namespace cubind {

// Gets the jobs of one request their outcomes: from the cache, from another request's job, from
// another replica, or by having them run.
class Resolver {
 public:
  // `shared` may be null.
  Resolver(Scheduler& scheduler, JobRunner& runner, CacheSearch& search, SharedTier* shared,
           std::shared_ptr<Caller> caller)
      : scheduler_(scheduler),
        runner_(runner),
        search_(search),
        shared_(shared),
        caller_(std::move(caller)) {}

  // The jobs run in parallel. For a look-up, it fails with NOT_FOUND unless all are hits.
  absl::StatusOr<std::vector<Answer>> Resolve(absl::Span<const Job> jobs);

 private:
  struct Pending {
    const Job& job;
    Answer& answer;
    Digest flight_key;
    std::unique_ptr<Scheduler::Ticket> ticket;
    int lost_jobs = 0;
    // Instead of a ticket, while another replica runs the job.
    std::unique_ptr<Leases::Wait> wait;
    int waits = 0;
    int deferrals = 0;
  };

  absl::Status FindOrJoin(Pending& pending);
  absl::Status Collect(Pending& pending);

  Scheduler& scheduler_;
  JobRunner& runner_;
  CacheSearch& search_;
  SharedTier* const shared_;
  const std::shared_ptr<Caller> caller_;
};

}  // namespace cubind
