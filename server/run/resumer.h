#pragma once

#include <sys/types.h>

#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/os/spawn.h"

namespace cubind {

// Resumes a process that a signal has left stopped while we wait for it. One that a debugger holds
// is left alone.
class Resumer {
 public:
  explicit Resumer(pid_t process) : process_(process) {}

  // Call it often during the wait.
  void Check() {
    const absl::Time now = absl::Now();
    if (now < next_look_) return;
    next_look_ = now + absl::Seconds(1);
    seconds_stopped_ = ProcessState(process_) == 'T' ? seconds_stopped_ + 1 : 0;
    if (seconds_stopped_ < kMaxSeconds) return;
    LogWarning(absl::StrCat("a signal has stopped worker process ", process_, "; resuming it"));
    kill(process_, SIGCONT);
  }

 private:
  static constexpr int kMaxSeconds = 8;

  const pid_t process_;
  absl::Time next_look_ = absl::Now() + absl::Seconds(1);
  int seconds_stopped_ = 0;
};

}  // namespace cubind
