#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "cache/leases.h"
#include "cache/shared_results.h"
#include "cache/valkey_store.h"
#include "server/cache_search.h"
#include "server/config.h"
#include "server/scheduler.h"

namespace cubind {

// What replicas share through Valkey, behind each one's own cache. When Valkey fails, it finds
// nothing and holds nothing up. Thread-safe.
class SharedTier {
 public:
  // Null without --shared-cache. It fails for wrong flags or files, but not for a server that
  // is down.
  static absl::StatusOr<std::unique_ptr<SharedTier>> Open(const Config& config);
  SharedTier(ValkeyOptions options, std::string secret, absl::Duration job_timeout);

  // As CacheSearch::Find. What it finds, it also stores in the local cache.
  absl::StatusOr<std::optional<Answer>> Find(const Job& job, CacheSearch& search);

  // Call it before Find, and pass the sighting on after a miss.
  Leases::Sighting Look(const Job& job, const Digest& flight_key) {
    return leases_.Look(job.key, flight_key);
  }
  // Wakes `caller` when the replica that runs the job is done with it. It takes no worker.
  std::unique_ptr<Leases::Wait> Await(const Leases::Sighting& sighting, Caller& caller);
  // Makes `work` run under the job's lease, and share its result. With `may_defer`, it ends at
  // once, as deferred, if another replica has got there first.
  Scheduler::Work UnderLease(Leases::Sighting sighting, bool may_defer, Scheduler::Work work);

  absl::Status health() const { return client_.health(); }
  uint64_t failures() const { return client_.failures(); }
  uint64_t rejected_records() const { return results_.rejected_records(); }
  uint64_t lease_waits() const { return leases_.waits(); }

 private:
  std::optional<Answer> Import(const Job& job, const Digest& key, ResultCache& local);

  const absl::Duration job_timeout_;
  ValkeyClient client_;
  ValkeyStore store_{client_};
  SharedResults results_;
  Leases leases_{client_};
};

}  // namespace cubind
