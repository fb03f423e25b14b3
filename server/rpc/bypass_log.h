#pragma once

#include <chrono>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "server/counters.h"

namespace cubind {

// Shows an operator the clients that do without the server. Their programs go on unharmed, so
// nobody else would say. Thread-safe.
class BypassLog {
 public:
  explicit BypassLog(Counters& counters) : counters_(counters) {}

  // Takes how any call ended. Logs a client's cause once a minute, and 20 lines at most.
  void Note(const absl::Status& status, absl::string_view client);

 private:
  Counters& counters_;
  absl::Mutex mutex_;
  absl::flat_hash_set<std::string> logged_ ABSL_GUARDED_BY(mutex_);
  std::chrono::steady_clock::time_point next_period_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
