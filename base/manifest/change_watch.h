#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "base/os/file.h"

namespace cubind {

// Has the kernel tell this process of changes that no file's times show. Each function returns a
// number that is the same in two calls only if nothing changed between them, or nothing if the
// kernel cannot tell. Thread-safe.
class ChangeWatch {
 public:
  // Whether anybody could have written to the open file, even through a mapping.
  std::optional<uint64_t> OfWriters(int fd);
  // Whether anything was mounted or unmounted.
  std::optional<uint64_t> OfMounts();

 private:
  // A forked child would take its parent's events.
  void LeaveParent() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Mutex mutex_;
  pid_t process_ ABSL_GUARDED_BY(mutex_) = 0;
  UniqueFd writers_ ABSL_GUARDED_BY(mutex_);
  UniqueFd mounts_ ABSL_GUARDED_BY(mutex_);
  uint64_t changes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace cubind
