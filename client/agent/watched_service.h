#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "client/service/connection.h"

namespace cubind::agent {

// Whether the next job would meet the same fate, and perhaps as slowly.
bool IsOutage(const absl::Status& status);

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

  // For one target, with a program's own build of NVRTC or nvJitLink. A look-up that misses is
  // NOT_FOUND, here and in `Find`.
  absl::StatusOr<v1::Result> Build(BuildSpec spec, std::string library);

  // As Connection's, but the work is `make`, which is called on this thread. Once that has called
  // `give_way` the next of those who wait goes on, and its result is still stored if it comes.
  using Make = absl::FunctionRef<absl::StatusOr<Made>(const std::function<void()>& give_way)>;
  absl::StatusOr<Found> FindOrMake(DepositSpec spec, Make make);
  absl::StatusOr<Found> Find(DepositSpec spec);

  // For what --verify found wrong: it is never served again. Returns once the server has heard,
  // and tells the user if it would not.
  void Reject(std::vector<std::string> receipts);

 private:
  // Set under the lock, by the thread that makes the call.
  template <typename Result>
  using Outcome = std::shared_ptr<std::optional<Result>>;

  template <typename Call>
  absl::StatusOr<Outcome<std::invoke_result_t<Call>>> Start(Call call);
  // Waits until `is_done`, which is called under the lock, or until the server is given up.
  absl::Status Await(absl::FunctionRef<bool()> is_done);
  template <typename Call>
  std::invoke_result_t<Call> StartAndAwait(Call call);
  void NoteAnswer(const absl::Status& status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<v1::Result> BuildWithLibrary(BuildSpec spec, const std::string& library);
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

}  // namespace cubind::agent
