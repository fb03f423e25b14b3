#include "client/agent/last_uploads.h"

#include <atomic>
#include <memory>

#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "base/os/thread.h"
#include "client/service/connection.h"
#include "client/service/named_program.h"

namespace cubind::agent {
namespace {

constexpr absl::Duration kCheckPeriod = absl::Milliseconds(500);
constexpr int kMaxSilentChecks = 5;

// Shared with threads that are left behind if the daemon hangs.
struct Flushing {
  Connection daemon{Settings()};
  absl::Notification done;
  std::atomic<int> silent_checks = 0;
};

}  // namespace

void AwaitLastUploads(const SummaryGate& gate) {
  if (!EndPromiseToFlush()) return;
  const auto flushing = std::make_shared<Flushing>();
  const absl::Status started = StartDetachedThread([flushing] {
    flushing->daemon.Flush().IgnoreError();
    flushing->done.Notify();
  });
  while (started.ok() && !flushing->done.WaitForNotificationWithTimeout(kCheckPeriod) &&
         ++flushing->silent_checks < kMaxSilentChecks) {
    gate.Prolong();
    StartDetachedThread([flushing] {
      if (flushing->daemon.GetStats().ok()) flushing->silent_checks = 0;
    }).IgnoreError();
  }
}

}  // namespace cubind::agent
