#include <sys/wait.h>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "base/status.h"
#include "client/agent/exchange.h"
#include "client/agent/memory_turn.h"
#include "client/agent/programs/tool_job.h"

namespace cubind::agent {

namespace {

// Returns false if this run has had that code before. A program could move one copy aside, compile
// to the same path again, and link the two.
bool IsFirstCopy(const Blob& code) {
  static absl::Mutex mutex(absl::kConstInit);
  static auto* const given = new absl::flat_hash_set<std::string>();
  const absl::MutexLock lock(&mutex);
  return given->insert(code.digest().bytes()).second;
}

ComparedCode CodeOf(const ToolReport& report) {
  return {report.outputs.files.back().content, ComparedCode::DigestOfDeviceCode(report)};
}

class ToolDeposit final : public GuestWork {
 public:
  explicit ToolDeposit(std::shared_ptr<ToolJob> job) : job_(std::move(job)) {}

  const v1::DepositRequest& request() const override { return job_->request(); }
  FileState Look(const std::string& path, bool read) override { return job_->Look(path, read); }

  absl::StatusOr<Made> Make(Guest& guest, const std::function<void()>& on_pause) override {
    CUBIND_ASSIGN_OR_RETURN(const ToolReport report, Run(guest, ToolOrder::Kind::kWatch, on_pause));
    if (!report.obstacle.empty()) return absl::FailedPreconditionError(report.obstacle);
    absl::StatusOr<Made> made = job_->DepositOf(report);
    if (made.ok()) IsFirstCopy(made->files.at("code"));
    return made;
  }

  absl::StatusOr<std::string> Serve(const NamedFiles& files) override {
    CUBIND_ASSIGN_OR_RETURN(served_, job_->Serve(files));
    if (served_.has_random_names && !IsFirstCopy(files.at("code"))) {
      return absl::UnimplementedError("a second copy of code whose names must be unique");
    }
    return Encode(ToolOrder{ToolOrder::Kind::kServe, served_.outputs});
  }

  absl::StatusOr<Comparison> Compare(Guest& guest, const NamedFiles& /*files*/) override {
    CUBIND_ASSIGN_OR_RETURN(const ToolReport report, Run(guest, ToolOrder::Kind::kWatch));
    if (WEXITSTATUS(report.status) != 0) return Comparison::kDifferent;
    if (!report.obstacle.empty() || report.outputs.files.empty()) return Comparison::kIncomparable;
    if (SameOutput(served_.code(), CodeOf(report))) return Comparison::kSame;
    if (served_.has_other_paths) return Comparison::kIncomparable;
    CUBIND_ASSIGN_OR_RETURN(const ToolReport again, Run(guest, ToolOrder::Kind::kRepeat));
    const bool is_steady =
        !again.outputs.files.empty() && SameOutput(CodeOf(again), CodeOf(report));
    return is_steady ? Comparison::kDifferent : Comparison::kIncomparable;
  }

 private:
  absl::StatusOr<ToolReport> Run(
      Guest& guest, ToolOrder::Kind kind, const std::function<void()>& on_pause = [] {}) const {
    MemoryTurn turn(job_->KindOfWork(), [&] { return !guest.is_gone(); });
    std::optional<ToolReport> report = guest.HaveDone<ToolReport>(job_->OrderToRun(kind), [&] {
      turn.End();
      on_pause();
    });
    if (!report) return WithCause(absl::CancelledError("the call was interrupted"), kNoWork);
    turn.NotePeak(report->peak_memory);
    return *std::move(report);
  }

  const std::shared_ptr<ToolJob> job_;
  ServedCall served_;
};

}  // namespace

Described WorkOf(ToolCall call, const Settings& settings) {
  const Tool* tool = FindTool(call.tool);
  if (tool == nullptr || call.arguments.empty()) return absl::UnimplementedError("unknown tool");
  if (call.file_system != FileSystemView()) {
    return absl::UnimplementedError("another view of the file system");
  }
  CUBIND_ASSIGN_OR_RETURN(auto job, ToolJob::For(*tool, std::move(call), settings));
  return std::make_shared<ToolDeposit>(std::move(job));
}

}  // namespace cubind::agent
