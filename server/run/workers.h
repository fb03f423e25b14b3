#pragma once

#include <list>
#include <memory>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "server/config.h"
#include "server/pch/attempt.h"
#include "server/run/worker_pool.h"

namespace cubind {

// Runs each attempt in a fresh process of its toolchain. A toolchain has no process until then.
// Thread-safe.
class Workers {
 public:
  explicit Workers(const Config& config) : config_(config) {}

  // A fault is ABORTED if the toolchain changed or died under the job, so that another try may
  // work.
  Outcome Run(const Attempt& attempt);
  // A Toolchain::Trial.
  absl::Status Try(Toolchain& toolchain);

  SpareCores& spare_cores() { return spare_cores_; }

 private:
  using Use = std::function<absl::StatusOr<WorkerResult>(WorkerProcess&)>;

  absl::StatusOr<WorkerResult> WithWorker(const Toolchain& toolchain, const Use& use);
  std::shared_ptr<WorkerPool> PoolFor(const Toolchain& toolchain);

  const Config& config_;
  SpareCores spare_cores_;
  absl::Mutex mutex_;
  // By the toolchain's id, most recently used first.
  std::list<std::pair<std::string, std::shared_ptr<WorkerPool>>> pools_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
