#include "client/dropin/helper/tool_conversation.h"

#include <thread>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "base/status.h"
#include "client/dropin/helper/process_watch.h"
#include "client/notices.h"
#include "client/programs/tool_job.h"

namespace cubind::dropin {
namespace {

using programs::ComparedCode;
using programs::ServedCall;
using programs::ToolJob;
using programs::ToolOrder;
using programs::ToolReport;

// A runner that is stopped for longer in the middle of a frame runs the real tool.
constexpr int kToolPatienceMs = 60'000;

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

// While it lives, the runner hears twice a second that its helper is at work.
class Heartbeat {
 public:
  explicit Heartbeat(int socket)
      : thread_([this, socket] {
          const std::string frame = Encode(ToolOrder{.kind = ToolOrder::Kind::kWait});
          while (!done_.WaitForNotificationWithTimeout(absl::Milliseconds(500)) &&
                 SendFrame(socket, frame, kToolPatienceMs)) {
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
  absl::StatusOr<ToolOrder> Verify(const ToolJob& job, const Found& found,
                                   const ServedCall& served);
  // Calls `on_pause` if the tool stops making progress, and waits on.
  absl::StatusOr<ToolReport> HaveRun(
      const ToolOrder& order, const std::function<void()>& on_pause = [] {});

  const int socket_;
  WatchedService& service_;
  Summary& summary_;
  const bool verify_;
  std::string name_ = "a call of nvcc or ptxas";
  std::optional<Heartbeat> heartbeat_{socket_};
};

absl::StatusOr<ToolOrder> ToolConversation::Serve(programs::ToolCall call) {
  static const auto* const settings = new Settings(Settings::FromEnvironment());
  if (call.file_system != FileSystemView()) {
    return absl::UnimplementedError("another view of the file system");
  }
  CUBIND_ASSIGN_OR_RETURN(const std::shared_ptr<ToolJob> job,
                          ToolJob::For(std::move(call), *settings));
  name_ = absl::StrCat(job->request().name(), " with ", job->request().tool());
  const auto look = [job](const std::string& path, bool read) { return job->Look(path, read); };
  const auto on_wait = [] {};  // The heartbeat goes on by itself.
  CUBIND_ASSIGN_OR_RETURN(auto claim, service_.Claim(job->request(), on_wait, look));
  if (Lease* lease = std::get_if<Lease>(&claim)) return Make(*job, *lease);

  const Found& found = std::get<Found>(claim);
  CUBIND_ASSIGN_OR_RETURN(ServedCall served, job->Serve(found.files));
  if (served.has_random_names && !IsFirstCopy(found.files.at("code"))) {
    return absl::UnimplementedError("a second copy of code whose names must be unique");
  }
  if (found.origin == v1::ORIGIN_JOINED) {
    summary_.CountJoin(verify_ ? 0 : found.seconds, name_);
  } else {
    summary_.CountHit(verify_ ? 0 : found.seconds);
  }
  if (verify_) return Verify(*job, found, served);
  return ToolOrder{.kind = ToolOrder::Kind::kServe, .outputs = std::move(served.outputs)};
}

absl::StatusOr<ToolOrder> ToolConversation::Make(const ToolJob& job, Lease& lease) {
  const auto give_way = [&] { lease.GiveWay(); };
  CUBIND_ASSIGN_OR_RETURN(const ToolReport report,
                          HaveRun(job.OrderToRun(ToolOrder::Kind::kWatch), give_way));
  absl::StatusOr<Made> made = report.obstacle.empty()
                                  ? job.DepositOf(report)
                                  : absl::FailedPreconditionError(report.obstacle);
  if (!made.ok()) {
    lease.Fail();
    return made.status();
  }
  IsFirstCopy(made->files.at("code"));
  CUBIND_RETURN_IF_ERROR(lease.Deposit(*std::move(made)));
  summary_.CountBuild(/*is_link=*/false, name_);
  return ToolOrder{.kind = ToolOrder::Kind::kDone};
}

absl::StatusOr<ToolOrder> ToolConversation::Verify(const ToolJob& job, const Found& found,
                                                   const ServedCall& served) {
  CUBIND_ASSIGN_OR_RETURN(const ToolReport report,
                          HaveRun(job.OrderToRun(ToolOrder::Kind::kWatch)));
  const bool has_run = report.obstacle.empty() && !report.outputs.files.empty();
  const bool is_same = has_run && SameOutput(served.code(), CodeOf(report));
  bool is_comparable =
      is_same || (has_run ? !served.has_other_paths : report.obstacle == kCodeError);
  if (has_run && !is_same && is_comparable) {
    CUBIND_ASSIGN_OR_RETURN(const ToolReport again,
                            HaveRun(job.OrderToRun(ToolOrder::Kind::kRepeat)));
    is_comparable = !again.outputs.files.empty() && SameOutput(CodeOf(again), CodeOf(report));
  }
  if (is_comparable) {
    summary_.CountComparison(job.request().name(), is_same);
    if (!is_same) service_.Reject(found);
  } else {
    summary_.CountUncomparedObject();
  }
  return ToolOrder{.kind = ToolOrder::Kind::kDone};
}

absl::StatusOr<ToolReport> ToolConversation::HaveRun(const ToolOrder& order,
                                                     const std::function<void()>& on_pause) {
  heartbeat_.reset();
  if (!SendFrame(socket_, Encode(order), kToolPatienceMs)) return absl::CancelledError();
  const std::optional<std::string> frame = ReceiveWork(socket_, on_pause);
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
  if (!notice.outputs.err.empty()) SendFrame(socket, Encode(notice), kToolPatienceMs);
  if (!order.ok() && !absl::IsCancelled(order.status())) {
    const absl::string_view reason = order.status().message();
    summary.CountPassed(reason, name, /*is_miss=*/reason != programs::kPlainLink &&
                                          reason != programs::kPreprocessing);
  }
  SendFrame(socket, order.ok() ? Encode(*order) : Encode(ToolOrder()), kToolPatienceMs);
}

}  // namespace cubind::dropin
