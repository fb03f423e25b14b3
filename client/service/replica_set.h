#pragma once

#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "client/service/transport.h"
#include "client/wire/settings.h"

namespace cubind {

// The servers that `Settings::server` names: each address of each name in a list. Calls go to
// them in turn, from a random start. gRPC's round_robin would connect to all of them, and send
// every short-lived process to the one that answers first. Thread-safe.
class ReplicaSet {
 public:
  // `settings` must outlive this.
  explicit ReplicaSet(const Settings& settings) : settings_(settings) {}

  // A replica that has answered. Fails with UNAVAILABLE, within 2 s, if none does.
  absl::StatusOr<std::shared_ptr<Transport>> Pick();
  // How many there were at the last Pick.
  size_t size();
  // Closes the connection, and tries that replica last for a while.
  void ReportFailure(const Transport& transport);

 private:
  struct Replica {
    Endpoint endpoint;
    std::shared_ptr<Transport> transport;
    absl::Time avoided_until = absl::InfinitePast();
  };

  // Returns whether the names were looked up anew.
  absl::StatusOr<bool> Refresh(absl::Duration max_age, absl::Time deadline);
  absl::StatusOr<std::shared_ptr<Transport>> Race(absl::Time deadline);
  std::vector<Endpoint> NextOrder();
  absl::StatusOr<std::shared_ptr<Transport>> TransportTo(const Endpoint& endpoint);
  void Avoid(const Endpoint& endpoint, const Transport* to_close);

  const Settings& settings_;
  absl::Mutex mutex_;
  std::vector<Replica> replicas_ ABSL_GUARDED_BY(mutex_);
  absl::Time looked_up_at_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  size_t turn_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace cubind
