#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "absl/types/span.h"
#include "server/request/cache_search.h"
#include "server/run/scheduler.h"

namespace cubind {

// Gets the jobs of one request their outcomes: from the cache, from another request's job, from
// another replica, or by having them run.
class Resolver {
 public:
  // Runs a job for its caller, and stores the result.
  using Runner =
      std::function<Outcome(const Job&, Caller&, const std::function<bool()>& is_wanted)>;

  // `leases` may be null.
  Resolver(CacheSearch& search, Scheduler& scheduler, Leases* leases, Runner runner, Caller& caller)
      : search_(search),
        scheduler_(scheduler),
        leases_(leases),
        runner_(std::move(runner)),
        caller_(caller) {}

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
    const absl::Time start = absl::Now();
  };

  // In all, a job waits for other clients and replicas as long as it may take itself.
  absl::Duration PatienceLeft(const Pending& pending) const;
  bool HasWaitedInVain(const Pending& pending) const;
  absl::Status FindOrJoin(Pending& pending);
  void JoinOrRunOnClient(Pending& pending, const Scheduler::Claim& claim,
                         const Scheduler::Work& work);
  absl::Status LeaveWrongGuess(Pending& pending);
  absl::Status Collect(Pending& pending);
  // Nothing if this request finds the files as `recipe` has them, else a digest of what it finds.
  absl::StatusOr<std::optional<Digest>> OtherFiles(const Job& job, const records::Recipe& recipe);

  CacheSearch& search_;
  Scheduler& scheduler_;
  Leases* const leases_;
  const Runner runner_;
  Caller& caller_;
};

}  // namespace cubind
