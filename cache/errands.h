#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <optional>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "base/digest.h"
#include "cache/store.h"

namespace cubind {

// Calls to a shared store that go on in the background. Those about one subject run in their order,
// and the others side by side. It has threads only while it has work. Thread-safe.
class Errands {
 public:
  // `store` must outlive this.
  Errands(Store& store, int max_threads) : store_(store), max_threads_(max_threads) {}
  // Finishes them all.
  ~Errands();

  // `bytes` is how much it will move.
  void Add(const Digest& subject, uint64_t bytes, std::function<void()> errand);

  // Waits for those that have been added so far, or for those of them about one subject. Returns
  // false, and leaves them running, if the store fails or they get nowhere.
  bool Await(const std::optional<Digest>& subject = std::nullopt);

  uint64_t pending_bytes();

 private:
  struct Errand {
    uint64_t number;
    Digest subject;
    uint64_t bytes;
    std::function<void()> run;
  };

  void Work();

  Store& store_;
  const int max_threads_;
  absl::Mutex mutex_;
  // One that is running has no `run` any more.
  std::list<Errand> errands_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<Digest> busy_subjects_ ABSL_GUARDED_BY(mutex_);
  uint64_t added_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t finished_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t pending_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int threads_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace cubind
