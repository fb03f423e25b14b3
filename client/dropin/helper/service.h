#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/digest.h"
#include "base/file.h"
#include "client/connection.h"
#include "client/dropin/helper/job.h"

namespace cubind::dropin {

// The service, as a program that has its own compiler needs it: a server that is gone or hung
// costs the whole run one short wait. From then on jobs fail at once, while one at a time is
// still tried in the background, until one gets through.
//
// Thread-safe. It leaves threads behind in calls that hang, so it must never be destroyed.
class Service {
 public:
  explicit Service(Settings settings) : connection_(std::move(settings)) {}

  // Connects, and starts the user's daemon, before a job has to wait for that.
  void Wake();

  // Builds with the job's own library. Calls `on_wait` twice a second meanwhile.
  absl::StatusOr<v1::Result> Build(const std::shared_ptr<const Job>& job,
                                   const std::function<void()>& on_wait);

 private:
  using Outcome = std::optional<absl::StatusOr<v1::Result>>;

  std::shared_ptr<Outcome> Start(const std::shared_ptr<const Job>& job)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<v1::Result> BuildWithLibrary(const Job& job);
  absl::StatusOr<Digest> IdentityOf(const std::string& library);
  // Asks the server for a sign of life, and gives it up if the last is too long ago.
  void CheckPulse(absl::Time waiting_since) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Connection connection_;
  // For the pulse of the user's daemon: after a fallback, only jobs go there on `connection_`.
  Connection own_daemon_{Settings()};
  std::atomic<bool> is_awake_ = false;

  absl::Mutex mutex_;
  // Why the server has been given up, or OK.
  absl::Status outage_ ABSL_GUARDED_BY(mutex_);
  absl::Time last_sign_of_life_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  bool is_checking_pulse_ ABSL_GUARDED_BY(mutex_) = false;
  int running_jobs_ ABSL_GUARDED_BY(mutex_) = 0;

  // Held while a library is read, so that many ranks cause one reading.
  absl::Mutex identity_mutex_;
  absl::flat_hash_map<std::string, std::pair<FileStamp, Digest>> identities_
      ABSL_GUARDED_BY(identity_mutex_);
};

}  // namespace cubind::dropin
