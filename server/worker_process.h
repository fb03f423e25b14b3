#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/blob.h"
#include "base/limits.h"
#include "base/manifest.h"
#include "protocol.pb.h"
#include "server/worker/channel.h"
#include "server/worker_parent.h"

namespace cubind {

// What a worker is told about a path.
struct FileAnswer {
  FileKind kind = FileKind::kMissing;
  uint64_t inode = 0;
  // Valid until the next probe.
  absl::string_view content;
};

struct WorkerResult {
  worker::Done done;
  std::vector<Blob> outputs;
};

// One sandboxed process that runs jobs, one at a time. Destroying this kills it.
class WorkerProcess {
 public:
  struct Hooks {
    std::function<absl::StatusOr<FileAnswer>(const v1::Probe&)> answer;
    // Asked now and then. When it says no, the job ends with CANCELLED.
    std::function<bool()> is_wanted;
  };

  static absl::StatusOr<std::unique_ptr<WorkerProcess>> Fork(std::shared_ptr<WorkerParent> parent);
  WorkerProcess(std::shared_ptr<WorkerParent> parent, pid_t process, UniqueFd socket);
  ~WorkerProcess();

  // Fails with DEADLINE_EXCEEDED or RESOURCE_EXHAUSTED at a limit, INTERNAL if the worker
  // crashed, or the error of a hook. After that it can run no other job.
  absl::StatusOr<WorkerResult> Run(const worker::Job& job,
                                   absl::Span<const absl::string_view> inputs, const Limits& limits,
                                   const Hooks& hooks, int pch_file = -1);

  const std::shared_ptr<WorkerParent>& parent() const { return parent_; }
  bool IsAlive() const { return channel_.IsQuiet(); }
  uint64_t PrivateMemory() const;
  const worker::Ready& sandbox() const { return ready_; }

 private:
  absl::StatusOr<WorkerResult> Converse(const worker::Job& job, int pch_file,
                                        absl::Span<const absl::string_view> inputs,
                                        const Hooks& hooks,
                                        const worker::Channel::Watchdog& watchdog);
  absl::Status EndAndExplain();

  std::shared_ptr<WorkerParent> parent_;
  pid_t process_;
  worker::Channel channel_;
  worker::Ready ready_;
};

}  // namespace cubind
