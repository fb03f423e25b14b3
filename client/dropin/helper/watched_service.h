#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/digest.h"
#include "client/connection.h"
#include "client/dropin/helper/lease.h"
#include "client/dropin/helper/program_job.h"

namespace cubind::dropin {

// The service, as a program that has its own compiler needs it: a server that is gone or hung
// costs the whole run one short wait. From then on jobs fail at once, while one at a time is
// still tried in the background, until one gets through.
//
// Thread-safe. It leaves threads behind in calls that hang, so it must never be destroyed.
class WatchedService {
 public:
  explicit WatchedService(Settings settings) : connection_(std::move(settings)) {}

  // Connects, and starts the user's daemon, before a job has to wait for that.
  void Wake();

  // Builds with the job's own library. Calls `on_wait` twice a second meanwhile.
  absl::StatusOr<v1::Result> Build(const std::shared_ptr<const ProgramJob>& job,
                                   const std::function<void()>& on_wait);

  // Finds a deposit, or gets the lease to make it, waiting while another client has that. After an
  // error the caller does the work by itself. `look` may be called after this has returned.
  absl::StatusOr<std::variant<Found, Lease>> Claim(const v1::DepositRequest& request,
                                                   const std::function<void()>& on_wait,
                                                   Look look = nullptr);

  // For what --verify found wrong: it is never served again. Returns once the server has heard,
  // and tells the user if it would not.
  void Reject(const Found& found) { Reject(std::vector{found.receipt}); }
  void Reject(std::vector<std::string> receipts);

 private:
  struct Claiming;
  using Outcome = std::optional<absl::StatusOr<v1::Result>>;

  std::shared_ptr<Outcome> Start(const std::shared_ptr<const ProgramJob>& job)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StartClaim(DepositSpec spec, const std::shared_ptr<Claiming>& claiming)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status EndLease(Claiming& claiming, absl::StatusOr<Made> made);
  // Waits until `is_done`, which is called under the lock, or until the server is given up.
  absl::Status Await(absl::FunctionRef<bool()> is_done, const std::function<void()>& on_wait);
  void NoteAnswer(const absl::Status& status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<v1::Result> BuildWithLibrary(const ProgramJob& job);
  absl::StatusOr<Digest> IdentityOf(const std::string& library);
  // Asks the server for a sign of life, and gives it up if the last is too long ago.
  void CheckPulse(absl::Time waiting_since) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Connection connection_;
  // For the pulse of the user's daemon: after a fallback, only jobs go there on `connection_`.
  Connection own_daemon_{Settings()};

  absl::Mutex mutex_;
  // Why the server has been given up, or OK.
  absl::Status outage_ ABSL_GUARDED_BY(mutex_);
  absl::Time last_sign_of_life_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  bool is_checking_pulse_ ABSL_GUARDED_BY(mutex_) = false;
  int running_jobs_ ABSL_GUARDED_BY(mutex_) = 0;

  // Held while a library is read, so that many ranks cause one reading.
  absl::Mutex identity_mutex_;
};

}  // namespace cubind::dropin
