#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace cubind {

// Lets a job's thread have the request's thread talk to the client. So a client that stalls
// blocks only its own request, and never a worker.
class Mailbox {
 public:
  // For jobs. Has the request's thread run `errand`, which must not refer to the job's stack.
  // Fails with CANCELLED if that fails, if the request has ended, or if the client shows no
  // sign of life for `patience`.
  absl::Status Run(std::function<absl::Status()> errand, absl::Duration patience);
  void Wake();

  // For the request's thread. Runs errands as they come, until woken or `timeout` has passed.
  absl::Status Serve(absl::Duration timeout);
  void NoteProgress();
  void Close();

 private:
  struct Errand {
    std::function<absl::Status()> run;
    bool is_done = false;
  };

  absl::Mutex mutex_;
  std::deque<std::shared_ptr<Errand>> errands_ ABSL_GUARDED_BY(mutex_);
  uint64_t progress_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_woken_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace cubind
