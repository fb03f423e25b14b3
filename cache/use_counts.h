#pragma once

#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "cache/store.h"

namespace cubind {

// The uses of the entries of a store that cannot record them itself. Thread-safe.
class UseCounts {
 public:
  void Add(const Digest& key) {
    const absl::MutexLock lock(&mutex_);
    EntryUse& use = uses_[key];
    ++use.uses;
    use.last_use = absl::Now();
  }

  void AddTo(std::vector<EntryUse>& entries) {
    for (EntryUse& entry : entries) {
      const absl::MutexLock lock(&mutex_);
      const auto found = uses_.find(entry.key);
      if (found == uses_.end()) continue;
      entry.uses += found->second.uses;
      entry.last_use = found->second.last_use;
    }
  }

 private:
  absl::Mutex mutex_;
  absl::flat_hash_map<Digest, EntryUse> uses_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
