#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/run/worker_process.h"
#include "server/toolchain/toolchain.h"

namespace cubind {

// The processes of one build of the libraries: their parent, and spare workers. A thread of its own
// forks the spares and ends the used ones, so that no job waits for either. Thread-safe.
class WorkerPool {
 public:
  // Spares and running workers together stay within `max_workers`, so a spare is only made ready
  // on a core that no job needs.
  WorkerPool(const Toolchain& toolchain, uint32_t max_workers);
  ~WorkerPool();

  // A worker that has run no job. Each must go to Retire.
  absl::StatusOr<std::unique_ptr<WorkerProcess>> Take();
  void Retire(std::unique_ptr<WorkerProcess> worker);

  // Whether the files that its processes have mapped are no longer the ones that were identified.
  bool HasChanged() const { return stamps_.HasLibraryChanged(); }

 private:
  std::unique_ptr<WorkerProcess> TakeSpare();  // Null if there is none.
  absl::StatusOr<std::unique_ptr<WorkerProcess>> Fork();
  void Keep();
  bool LacksSpare() const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  bool HasChore() const ABSL_SHARED_LOCKS_REQUIRED(mutex_);

  const ToolchainLayout layout_;
  const LayoutStamps stamps_;
  const uint32_t max_workers_;

  absl::Mutex parent_mutex_;
  std::shared_ptr<WorkerParent> parent_ ABSL_GUARDED_BY(parent_mutex_);

  absl::Mutex mutex_;
  // Oldest, and so most nearly ready, first.
  std::deque<std::unique_ptr<WorkerProcess>> spares_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::unique_ptr<WorkerProcess>> used_ ABSL_GUARDED_BY(mutex_);
  uint32_t running_ ABSL_GUARDED_BY(mutex_) = 0;
  uint32_t most_running_ ABSL_GUARDED_BY(mutex_) = 0;
  // False until a worker has been forked, and after a failure to fork one.
  bool can_fork_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread keeper_;
};

}  // namespace cubind
