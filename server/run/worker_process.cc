#include "server/run/worker_process.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <sstream>

#include "absl/time/clock.h"
#include "base/units.h"
#include "server/run/resumer.h"

namespace cubind {
namespace {

constexpr absl::Duration kMemoryCheckPeriod = absl::Milliseconds(20);
constexpr absl::Duration kReadyTimeout = absl::Seconds(20);

}  // namespace

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerProcess::Fork(
    std::shared_ptr<WorkerParent> parent) {
  CUBIND_ASSIGN_OR_RETURN(auto sockets, worker::Channel::MakeSocketPair());
  CUBIND_ASSIGN_OR_RETURN(const pid_t process, parent->Fork(sockets.second));
  sockets.second = UniqueFd();
  auto worker =
      std::make_unique<WorkerProcess>(std::move(parent), process, std::move(sockets.first));
  worker->channel_.set_watchdog(GiveUpAfter(kReadyTimeout, process));
  absl::StatusOr<worker::Ready> ready = worker->channel_.Receive<worker::Ready>();
  if (!ready.ok()) return absl::AbortedError("a worker died as it started");
  worker->ready_ = *std::move(ready);
  return worker;
}

WorkerProcess::WorkerProcess(std::shared_ptr<WorkerParent> parent, pid_t process, UniqueFd socket)
    : parent_(std::move(parent)), process_(process), channel_(std::move(socket)) {}

WorkerProcess::~WorkerProcess() {
  if (process_ != 0) parent_->End(process_);
}

bool WorkerProcess::AnswersRollCall() {
  channel_.set_watchdog(GiveUpAfter(kReadyTimeout, process_));
  return channel_.Send(worker::RollCall()).ok() && channel_.Receive<worker::RollCall>().ok();
}

absl::StatusOr<WorkerResult> WorkerProcess::Run(const worker::Job& job,
                                                absl::Span<const absl::string_view> inputs,
                                                const Limits& limits, const Hooks& hooks,
                                                int pch_file) {
  const absl::Time deadline = absl::Now() + limits.job_timeout;
  absl::Time next_check = absl::Now() + kMemoryCheckPeriod;
  Resumer resumer(process_);
  bool gives_way = false;
  const auto watchdog = [&]() -> absl::Status {
    const absl::Time now = absl::Now();
    if (now < next_check) return absl::OkStatus();
    next_check = now + kMemoryCheckPeriod;
    resumer.Check();
    if (hooks.spare_cores != nullptr && hooks.spare_cores->AreWanted() != gives_way) {
      gives_way = !gives_way;
      SpareCores::Confine(process_, gives_way);
    }
    if (now > deadline) {
      return absl::DeadlineExceededError(absl::StrCat("the job passed its time limit of ",
                                                      absl::FormatDuration(limits.job_timeout),
                                                      " (--job-timeout)"));
    }
    if (PrivateMemory() > limits.job_memory) {
      return absl::ResourceExhaustedError(absl::StrCat("the job passed its memory limit of ",
                                                       FormatByteSize(limits.job_memory),
                                                       " (--job-memory)"));
    }
    return hooks.is_wanted() ? absl::OkStatus() : absl::CancelledError("nobody waits for the job");
  };
  channel_.set_watchdog(watchdog);
  absl::StatusOr<WorkerResult> result = Converse(job, pch_file, inputs, hooks, watchdog);
  channel_.set_watchdog(nullptr);
  if (absl::IsUnavailable(result.status())) return EndAndExplain();
  return result;
}

uint64_t WorkerProcess::PrivateMemory() const {
  std::istringstream fields(ReadFile(absl::StrCat("/proc/", process_, "/statm")).value_or(""));
  uint64_t size = 0;
  uint64_t resident = 0;
  uint64_t shared = 0;
  fields >> size >> resident >> shared;
  return resident > shared ? (resident - shared) * sysconf(_SC_PAGESIZE) : 0;
}

absl::StatusOr<WorkerResult> WorkerProcess::Converse(const worker::Job& job, int pch_file,
                                                     absl::Span<const absl::string_view> inputs,
                                                     const Hooks& hooks,
                                                     const worker::Channel::Watchdog& watchdog) {
  CUBIND_RETURN_IF_ERROR(channel_.Send(job, pch_file));
  for (const absl::string_view input : inputs) CUBIND_RETURN_IF_ERROR(channel_.SendFrame(input));

  worker::Report report;
  while (true) {
    CUBIND_ASSIGN_OR_RETURN(report, channel_.Receive<worker::Report>());
    if (report.has_done()) break;
    CUBIND_RETURN_IF_ERROR(watchdog());
    CUBIND_ASSIGN_OR_RETURN(const FileAnswer answer, hooks.answer(report.probe()));
    worker::File file;
    file.set_kind(static_cast<v1::FileKind>(answer.kind));
    file.set_inode(answer.inode);
    CUBIND_RETURN_IF_ERROR(channel_.Send(file));
    if (report.probe().read() && answer.kind == FileKind::kRegular) {
      CUBIND_RETURN_IF_ERROR(channel_.SendFrame(answer.content));
    }
  }
  WorkerResult result{std::move(*report.mutable_done())};
  for (int i = 0; i < result.done.outputs_size(); ++i) {
    CUBIND_ASSIGN_OR_RETURN(std::string output, channel_.ReceiveFrame());
    result.outputs.emplace_back(std::move(output));
  }
  return result;
}

absl::Status WorkerProcess::EndAndExplain() {
  const std::optional<int> wait_status = parent_->End(std::exchange(process_, 0));
  if (!wait_status) return absl::AbortedError("the parent of the workers died");
  if (!WIFSIGNALED(*wait_status)) {
    return absl::InternalError(
        absl::StrCat("the worker crashed (exit code ", WEXITSTATUS(*wait_status), ")"));
  }
  const char* signal = strsignal(WTERMSIG(*wait_status));
  return absl::InternalError(absl::StrCat("the worker crashed (signal ", WTERMSIG(*wait_status),
                                          ", ", signal != nullptr ? signal : "unknown", ")"));
}

}  // namespace cubind
