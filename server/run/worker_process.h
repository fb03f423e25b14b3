#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/blob.h"
#include "base/limits.h"
#include "protocol.pb.h"
#include "server/caller/job_files.h"
#include "server/run/spare_cores.h"
#include "server/run/worker_parent.h"
#include "server/worker/channel.h"

namespace cubind {

struct WorkerResult {
  worker::Done done;
  std::vector<Blob> outputs;
};

// One sandboxed process that runs one job. NVRTC and nvJitLink keep some options for the life of a
// process, so a second job could get other code than a fresh process would give. Destroying this
// kills it.
class WorkerProcess {
 public:
  struct Hooks {
    std::function<absl::StatusOr<FileAnswer>(const v1::Probe&)> answer;
    // Asked now and then. When it says no, the job ends with CANCELLED.
    std::function<bool()> is_wanted;
    const SpareCores* spare_cores = nullptr;
  };

  static absl::StatusOr<std::unique_ptr<WorkerProcess>> Fork(std::shared_ptr<WorkerParent> parent);
  WorkerProcess(std::shared_ptr<WorkerParent> parent, pid_t process, UniqueFd socket);
  ~WorkerProcess();

  // Call it once, before Run. A worker that was killed keeps its socket open while the kernel frees
  // its memory, so only an answer shows that it lives.
  bool AnswersRollCall();

  // Fails with DEADLINE_EXCEEDED or RESOURCE_EXHAUSTED at a limit, INTERNAL if the worker
  // crashed, or the error of a hook. Call it once.
  absl::StatusOr<WorkerResult> Run(const worker::Job& job,
                                   absl::Span<const absl::string_view> inputs, const Limits& limits,
                                   const Hooks& hooks, int pch_file = -1);

  const std::shared_ptr<WorkerParent>& parent() const { return parent_; }
  const worker::Ready& sandbox() const { return ready_; }

 private:
  uint64_t PrivateMemory() const;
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
