#pragma once

#include <sys/types.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/os/spawn.h"
#include "base/plain/files.h"
#include "cache/bucket/courier_messages.h"

namespace cubind {

// Runs the courier of one bucket, and starts it again if it dies. Thread-safe.
class CourierProcess {
 public:
  struct Answer {
    ObjectReply reply;
    // When the store first showed that it was at work.
    absl::Time first_sign;
  };

  explicit CourierProcess(SpawnRequest command) : command_(std::move(command)) {}
  ~CourierProcess();

  // `request` is an encoded ObjectRequest. Fails with DEADLINE_EXCEEDED once nothing has moved for
  // `patience`.
  absl::StatusOr<Answer> Ask(const std::string& request, absl::Duration patience);

 private:
  absl::StatusOr<UniqueFd> TakeLine();
  absl::Status Start() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void End() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const SpawnRequest command_;
  absl::Mutex mutex_;
  pid_t process_ ABSL_GUARDED_BY(mutex_) = 0;
  UniqueFd control_ ABSL_GUARDED_BY(mutex_);
  std::vector<UniqueFd> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
