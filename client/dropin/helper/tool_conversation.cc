#include "client/dropin/helper/tool_conversation.h"

#include <elf.h>
#include <poll.h>

#include <cerrno>
#include <thread>

#include "absl/strings/match.h"
#include "absl/synchronization/notification.h"
#include "base/bytes.h"
#include "base/status.h"
#include "client/dropin/helper/same_code.h"
#include "client/notices.h"
#include "client/programs/tool_job.h"

namespace cubind::dropin {
namespace {

using programs::ToolJob;
using programs::ToolOrder;
using programs::ToolReport;

// A runner that is stopped for longer in the middle of a frame runs the real tool.
constexpr int kPatienceMs = 60'000;

bool IsPtx(absl::string_view code) { return !absl::StrContains(code, '\0'); }

// SameCode overlooks paths in a cubin and in PTX. The other forms hold them compressed.
bool HidesPaths(absl::string_view code) {
  const std::optional<Elf64_Ehdr> elf = ReadAt<Elf64_Ehdr>(code, 0);
  return !IsPtx(code) && !(absl::StartsWith(code, ELFMAG) && elf && elf->e_machine == EM_CUDA);
}

bool SameOutput(absl::string_view first, absl::string_view second) {
  return IsPtx(first) || absl::StartsWith(first, ELFMAG) ? SameCode(first, second)
                                                         : first == second;
}

// While it lives, the runner hears twice a second that its helper is at work.
class Heartbeat {
 public:
  explicit Heartbeat(int socket)
      : thread_([this, socket] {
          const std::string frame = Encode(ToolOrder{.kind = ToolOrder::Kind::kWait});
          while (!done_.WaitForNotificationWithTimeout(absl::Milliseconds(500)) &&
                 SendFrame(socket, frame, kPatienceMs)) {
          }
        }) {}
  Heartbeat(const Heartbeat&) = delete;
  ~Heartbeat() {
    done_.Notify();
    thread_.join();
  }

 private:
  absl::Notification done_;
  std::thread thread_;
};

class ToolConversation {
 public:
  ToolConversation(int socket, WatchedService& service, Summary& summary, bool verify)
      : socket_(socket), service_(service), summary_(summary), verify_(verify) {}

  // Returns the last order. CANCELLED is for a call that does not count.
  absl::StatusOr<ToolOrder> Serve(programs::ToolCall call);
  const std::string& name() const { return name_; }

 private:
  absl::StatusOr<ToolOrder> Make(const ToolJob& job, Lease& lease);
  absl::StatusOr<ToolOrder> Verify(const ToolJob& job, const Found& found);
  absl::StatusOr<ToolReport> HaveRun(const ToolOrder& order);

  const int socket_;
  WatchedService& service_;
  Summary& summary_;
  const bool verify_;
  std::string name_ = "a call of nvcc or ptxas";
  std::optional<Heartbeat> heartbeat_{socket_};
};

absl::StatusOr<ToolOrder> ToolConversation::Serve(programs::ToolCall call) {
  static const bool keep_paths = Settings::FromEnvironment().keep_paths;
  if (call.file_system != FileSystemView()) {
    return absl::UnimplementedError("another view of the file system");
  }
  CUBIND_ASSIGN_OR_RETURN(const std::shared_ptr<ToolJob> job,
                          ToolJob::For(std::move(call), keep_paths));
  name_ = absl::StrCat(job->request().name(), " with ", job->request().tool());
  const auto look = [job](const std::string& path, bool read) { return job->Look(path, read); };
  CUBIND_ASSIGN_OR_RETURN(auto claim, service_.Claim(
                                          job->request(), [] {}, look));
  if (Lease* lease = std::get_if<Lease>(&claim)) return Make(*job, *lease);

  const Found& found = std::get<Found>(claim);
  CUBIND_ASSIGN_OR_RETURN(ToolOrder order, job->OrderToServe(found.files));
  if (found.origin == v1::ORIGIN_JOINED) {
    summary_.CountJoin(verify_ ? 0 : found.seconds, name_);
  } else {
    summary_.CountHit(verify_ ? 0 : found.seconds);
  }
  if (verify_) return Verify(*job, found);
  return order;
}

absl::StatusOr<ToolOrder> ToolConversation::Make(const ToolJob& job, Lease& lease) {
  CUBIND_ASSIGN_OR_RETURN(ToolReport report, HaveRun(job.OrderToRun(ToolOrder::Kind::kObserve)));
  absl::StatusOr<Made> made = report.obstacle.empty()
                                  ? job.DepositOf(std::move(report))
                                  : absl::FailedPreconditionError(report.obstacle);
  if (!made.ok()) {
    lease.Fail();
    return made.status();
  }
  CUBIND_RETURN_IF_ERROR(lease.Deposit(*std::move(made)));
  summary_.CountBuild(/*is_link=*/false, name_);
  return ToolOrder{.kind = ToolOrder::Kind::kDone};
}

absl::StatusOr<ToolOrder> ToolConversation::Verify(const ToolJob& job, const Found& found) {
  const NamedFiles& files = found.files;
  const ToolOrder run = job.OrderToRun(ToolOrder::Kind::kRun);
  const ToolOrder done{.kind = ToolOrder::Kind::kDone};
  CUBIND_ASSIGN_OR_RETURN(const ToolReport report, HaveRun(run));
  if (!report.obstacle.empty()) {
    if (report.obstacle == kCodeError) summary_.CountComparison(job.request().name(), false);
    if (report.obstacle == kCodeError) service_.Reject(found);
    return done;
  }
  const absl::string_view served = files.at("code").data();
  const bool is_same = SameOutput(served, report.outputs.code);
  bool is_comparable = is_same || !HidesPaths(served) || job.HasOwnPaths(files);
  if (!is_same && is_comparable) {
    // For a source with no external symbol, nvcc makes names from its process id.
    CUBIND_ASSIGN_OR_RETURN(const ToolReport again, HaveRun(run));
    is_comparable = SameOutput(again.outputs.code, report.outputs.code);
  }
  if (is_comparable) {
    summary_.CountComparison(job.request().name(), is_same);
    if (!is_same) service_.Reject(found);
  } else {
    summary_.CountUncomparedObject();
  }
  return done;
}

absl::StatusOr<ToolReport> ToolConversation::HaveRun(const ToolOrder& order) {
  heartbeat_.reset();
  if (!SendFrame(socket_, Encode(order), kPatienceMs)) return absl::CancelledError();
  pollfd answer{socket_, POLLIN, 0};
  while (poll(&answer, 1, -1) < 0 && errno == EINTR) {
  }
  const std::optional<std::string> frame = ReceiveFrame(socket_, kPatienceMs);
  heartbeat_.emplace(socket_);
  std::optional<ToolReport> report = frame ? programs::DecodeToolReport(*frame) : std::nullopt;
  if (!report) return absl::CancelledError();
  return *std::move(report);
}

}  // namespace

void ServeToolCall(programs::ToolCall call, int socket, WatchedService& service, Summary& summary,
                   bool verify) {
  std::string name;
  const absl::StatusOr<ToolOrder> order = [&] {
    ToolConversation conversation(socket, service, summary, verify);
    absl::StatusOr<ToolOrder> last = conversation.Serve(std::move(call));
    name = conversation.name();
    return last;
  }();
  ToolOrder notice{.kind = ToolOrder::Kind::kWait};
  notice.outputs.err = PendingNotices::Take();
  if (!notice.outputs.err.empty()) SendFrame(socket, Encode(notice), kPatienceMs);
  if (!order.ok() && !absl::IsCancelled(order.status())) {
    const absl::string_view reason = order.status().message();
    summary.CountPassed(reason, name, /*is_miss=*/reason != programs::kPlainLink);
  }
  SendFrame(socket, order.ok() ? Encode(*order) : Encode(ToolOrder()), kPatienceMs);
}

}  // namespace cubind::dropin
