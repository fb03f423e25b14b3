#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "absl/synchronization/mutex.h"
#include "client/agent/report_file.h"
#include "client/wire/tally.h"

namespace cubind::agent {

// Keeps the file of --report up to date, from a thread of its own, so that no call waits for a
// disk. Thread-safe. It must never be destroyed.
class Report {
 public:
  using Complain = std::function<void(const absl::Status&)>;

  // `path` may have {host} and {pid}. With `spares_earlier`, a report that is there stays until
  // there is a call to count. `complain` hears of the first failure.
  Report(const std::string& path, pid_t program, bool spares_earlier, Complain complain);

  void Count(const Tally& tally);
  // Waits, briefly, until all is written and a run that starts next would not add to it. Later
  // calls, of processes that outlive the program, are still written.
  void Settle();

 private:
  [[noreturn]] void KeepWriting(const std::string& path, bool spares_earlier,
                                const Complain& complain);

  absl::Mutex mutex_;
  CountsByTool counts_ ABSL_GUARDED_BY(mutex_);
  bool has_news_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_thread_ = false;
  uint64_t settlings_asked_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t settlings_done_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace cubind::agent
