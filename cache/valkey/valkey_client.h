#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "cache/valkey/valkey_connection.h"

namespace cubind {

// Runs commands on a Valkey server, over a pool of connections. Once the server is down or slow,
// every call fails at once, until a thread in the background finds it well again. Thread-safe.
class ValkeyClient {
 public:
  // Returns after a first try to connect.
  explicit ValkeyClient(ValkeyOptions options);
  ~ValkeyClient();

  // The commands may run twice. A refused one gives RESOURCE_EXHAUSTED if the server is full, and
  // DATA_LOSS if a key holds another type. Any other failure is UNAVAILABLE.
  absl::StatusOr<std::vector<ValkeyReply>> Run(absl::Span<const ValkeyCommand> commands);

  // Why the server is not being used, if so.
  absl::Status health() const;
  uint64_t failures() const { return failures_; }

 private:
  absl::StatusOr<std::vector<ValkeyReply>> Exchange(absl::Span<const ValkeyCommand> commands);
  absl::Status Refusal(const std::string& error);
  void Probe();
  absl::Status Reconnect();
  void SetHealth(const absl::Status& status);

  const ValkeyOptions options_;
  std::atomic<uint64_t> failures_ = 0;
  std::atomic<uint64_t> refusals_ = 0;
  std::atomic<int> slow_calls_in_a_row_ = 0;
  std::atomic<bool> should_reconnect_ = false;

  mutable absl::Mutex mutex_;
  absl::Status health_ ABSL_GUARDED_BY(mutex_) = absl::UnknownError("");
  // Only the background thread looks the host up, so that no request waits for a name server.
  std::string ip_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::unique_ptr<ValkeyConnection>> idle_ ABSL_GUARDED_BY(mutex_);

  absl::Notification closing_;
  std::thread prober_;
};

}  // namespace cubind
