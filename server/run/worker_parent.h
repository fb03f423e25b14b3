#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "protocol.pb.h"
#include "server/worker/channel.h"

namespace cubind {

// The process that holds one toolchain, loaded and warm, and forks its workers. They all end
// when this is destroyed, or when the daemon dies. Thread-safe.
class WorkerParent {
 public:
  // Either path may be empty.
  static absl::StatusOr<std::shared_ptr<WorkerParent>> Start(const std::string& nvrtc,
                                                             const std::string& nvjitlink);
  WorkerParent(pid_t process, UniqueFd socket) : process_(process), channel_(std::move(socket)) {}
  ~WorkerParent();

  // Returns the id of a new worker that talks on `socket`.
  absl::StatusOr<pid_t> Fork(const UniqueFd& socket);
  // Kills a worker if it still runs. Returns its wait status, or nothing if the parent is dead.
  std::optional<int> End(pid_t worker);
  bool IsAlive();

  const worker::Hello& hello() const { return hello_; }

 private:
  absl::StatusOr<worker::ParentReply> Ask(const worker::ParentRequest& request, int fd);

  const pid_t process_;
  worker::Hello hello_;
  absl::Mutex mutex_;
  worker::Channel channel_ ABSL_GUARDED_BY(mutex_);
};

// Ends a channel's wait for `process` once `timeout` has passed.
worker::Channel::Watchdog GiveUpAfter(absl::Duration timeout, pid_t process);

}  // namespace cubind
