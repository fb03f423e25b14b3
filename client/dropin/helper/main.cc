// The helper of one `cubind run`: the client of the service that the shim must not be. launch.h
// says how it is started.

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/os/thread.h"
#include "base/status.h"
#include "client/dropin/helper/process_watch.h"
#include "client/dropin/helper/same_code.h"
#include "client/dropin/helper/summary.h"
#include "client/dropin/helper/tool_conversation.h"
#include "client/dropin/helper/triton_exchange.h"
#include "client/dropin/helper/watched_service.h"
#include "client/dropin/launch.h"
#include "client/dropin/summary_gate.h"
#include "client/dropin/tally.h"
#include "client/notices.h"
#include "client/transport.h"

namespace cubind::dropin {
namespace {

// A process of the program may be stopped, as by Ctrl-Z, for any length of time. If it takes
// longer than this in the middle of a frame, it compiles that one kernel itself.
constexpr int kPatienceMs = 60'000;
constexpr int kWatchIntervalMs = 50;
// A search of /proc can miss a process that is just being started, so it takes two to find none.
constexpr absl::Duration kGrace = absl::Milliseconds(500);
constexpr absl::Duration kGateInterval = absl::Milliseconds(3);

constinit volatile std::sig_atomic_t is_terminated = 0;

std::string NameOf(const Request& request) {
  if (request.kind == Request::Kind::kCompile) return request.name;
  return absl::StrJoin(request.items, " + ",
                       [](std::string* out, const Item& input) { *out += input.name; });
}

// The helper holds none of the program's streams, so the shim does the telling.
void PassOnNotices(int socket) {
  std::string lines = PendingNotices::Take();
  if (lines.empty()) return;
  SendFrame(socket, Encode(Reply{.kind = Reply::Kind::kWorking, .log = std::move(lines)}),
            kPatienceMs);
}

class Helper {
 public:
  Helper(pid_t program, std::string socket_name, std::string outer_run, UniqueFd summary_output,
         UniqueFd misses, bool verify)
      : program_(program),
        socket_name_(std::move(socket_name)),
        outer_run_(std::move(outer_run)),
        gate_(SummaryGate::Map(socket_name_)),
        service_(Settings::FromEnvironment()),
        summary_(std::move(summary_output), std::move(misses), outer_run_),
        verify_(verify) {}

  // Returns when every process of the program has ended.
  void Listen(int listener);

 private:
  void WakeServiceWithDriver();
  void AttendGate();
  void FinishSummary();
  void StartConversation(UniqueFd accepted);
  void Converse(int socket);
  Reply Answer(Request request, int socket);
  absl::StatusOr<Reply> Serve(Request request, const std::string& name, int socket);

  const pid_t program_;
  const std::string socket_name_;
  const std::string outer_run_;
  const SummaryGate gate_;
  std::once_flag finished_;
  WatchedService service_;
  Summary summary_;
  const bool verify_;
  TritonExchange triton_{service_, summary_, verify_};
};

void Helper::Listen(int listener) {
  // Both only save time.
  StartDetachedThread([this] { WakeServiceWithDriver(); }).IgnoreError();
  if (gate_.is_closed()) StartDetachedThread([this] { AttendGate(); }).IgnoreError();
  ProcessWatch first;
  ProcessWatch all;
  first.Add(program_);
  all.Add(program_);
  std::optional<absl::Time> alone_since;
  while (is_terminated == 0) {
    pollfd waiting{listener, POLLIN, 0};
    if (poll(&waiting, 1, kWatchIntervalMs) > 0) {
      UniqueFd socket(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
      if (const std::optional<pid_t> peer = PeerOfSameUser(socket.get())) {
        all.Add(*peer);
        alone_since.reset();
        StartConversation(std::move(socket));
      }
    }
    // A program that is killed does not come to the gate.
    if (gate_.has_waiter() || !first.AnyRuns()) FinishSummary();
    if (all.AnyRuns() || (alone_since && absl::Now() - *alone_since < kGrace)) continue;
    const std::vector<pid_t> others = FindProcessesOfRun(socket_name_);
    if (others.empty() && alone_since) break;
    for (const pid_t process : others) all.Add(process);
    alone_since = others.empty() ? std::optional(absl::Now()) : std::nullopt;
  }
  FinishSummary();
  if (is_terminated == 0) summary_.EndMisses();
}

// Setting the GPU up takes longer than starting the daemon, so the one can hide the other. The
// longer a program has done without the driver, the less often it is looked at.
void Helper::WakeServiceWithDriver() {
  const absl::Time start = absl::Now();
  do {
    absl::SleepFor(absl::Milliseconds(kWatchIntervalMs) + (absl::Now() - start) / 50);
  } while (!HasLoadedDriver(program_));
  service_.Wake();
}

void Helper::AttendGate() {
  while (gate_.is_closed() && !gate_.has_waiter()) absl::SleepFor(kGateInterval);
  FinishSummary();
}

void Helper::FinishSummary() {
  std::call_once(finished_, [this] {
    summary_.Finish();
    TellRun(outer_run_, {Tally::Kind::kEnd, absl::StrCat(program_)});
    if (gate_.is_closed()) SummaryGate::Remove(socket_name_);
    gate_.Open();
  });
}

// A caller that is hung up on uses its own tool. It is counted first, since it may then end.
void Helper::StartConversation(UniqueFd accepted) {
  const auto socket = std::make_shared<UniqueFd>(std::move(accepted));
  const absl::Status started = StartDetachedThread([this, socket] {
    try {
      Converse(socket->get());
    } catch (const std::system_error& error) {
      const bool lacks_thread = error.code() == std::errc::resource_unavailable_try_again;
      summary_.CountPassed(lacks_thread ? "cannot start a thread" : error.what(), "a call");
    }
  });
  if (!started.ok()) summary_.CountPassed(started.message(), "a call");
}

void Helper::Converse(int socket) {
  const std::optional<std::string> frame = ReceiveFrame(socket, kPatienceMs);
  if (auto call = frame ? programs::DecodeToolCall(*frame) : std::nullopt) {
    // Triton's deposit will hold what its ptxas makes.
    if (triton_.Covers(ParentOf(PeerOfSameUser(socket).value_or(0)), call->program)) {
      SendFrame(socket, Encode(programs::ToolOrder()), kPatienceMs);
      return;
    }
    return ServeToolCall(*std::move(call), socket, service_, summary_, verify_);
  }
  if (const std::optional<Tally> tally = frame ? DecodeTally(*frame) : std::nullopt) {
    if (tally->kind == Tally::Kind::kEnd && tally->name == absl::StrCat(program_)) FinishSummary();
    return summary_.Count(*tally);
  }
  if (frame && TritonExchange::Recognizes(*frame)) return triton_.Converse(socket, *frame);
  std::optional<Request> request = frame ? DecodeRequest(*frame) : std::nullopt;
  if (request) SendFrame(socket, Encode(Answer(*std::move(request), socket)), kPatienceMs);
}

Reply Helper::Answer(Request request, int socket) {
  switch (request.kind) {
    case Request::Kind::kPassed:
      summary_.CountPassed(request.text, request.name.empty() ? "a call" : request.name);
      return {};
    case Request::Kind::kCompare: {
      const bool is_same =
          request.items.size() == 2 && SameCode(request.items[0].data, request.items[1].data);
      summary_.CountComparison(request.name, is_same);
      if (!is_same) service_.Reject(std::move(request.receipts));
      PassOnNotices(socket);
      return {.kind = is_same ? Reply::Kind::kServed : Reply::Kind::kDeclined};
    }
    default: {
      const std::string name = NameOf(request);
      absl::StatusOr<Reply> reply = Serve(std::move(request), name, socket);
      PassOnNotices(socket);
      if (reply.ok()) return *std::move(reply);
      summary_.CountPassed(reply.status().message(), name);
      return {};
    }
  }
}

absl::StatusOr<Reply> Helper::Serve(Request request, const std::string& name, int socket) {
  CUBIND_ASSIGN_OR_RETURN(ProgramJob described, ProgramJob::For(std::move(request)));
  const auto job = std::make_shared<const ProgramJob>(std::move(described));
  const auto keep_waiting = [&] {
    SendFrame(socket, Encode(Reply{.kind = Reply::Kind::kWorking}), kPatienceMs);
  };
  CUBIND_ASSIGN_OR_RETURN(v1::Result result, service_.Build(job, keep_waiting));
  const v1::Origin origin = result.origin();
  const double seconds = result.build_seconds();
  std::string receipt = result.receipt();
  CUBIND_ASSIGN_OR_RETURN(Reply reply, job->ReplyFrom(std::move(result)));

  if (origin == v1::ORIGIN_COMPILED) {
    summary_.CountBuild(std::holds_alternative<LinkSpec>(job->spec.work), name);
  } else if (origin == v1::ORIGIN_JOINED) {
    summary_.CountJoin(verify_ ? 0 : seconds, name);
  } else {
    summary_.CountHit(verify_ ? 0 : seconds);
  }
  if (verify_) {
    reply.kind = Reply::Kind::kServedToVerify;
    reply.receipt = std::move(receipt);
    if (!reply.ltoir.empty()) summary_.CountUncomparedLtoIr();
  }
  return reply;
}

int Main(int argc, char** argv) {
  pid_t program = 0;
  if (argc != 5 || !absl::SimpleAtoi(argv[1], &program) ||
      fcntl(kListenerFd, F_SETFD, FD_CLOEXEC) != 0) {
    std::fputs("this program is a part of `cubind run`, which starts it\n", stderr);
    return 2;
  }
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGTERM, [](int) { is_terminated = 1; });
  const bool has_output = fcntl(kSummaryFd, F_SETFD, FD_CLOEXEC) == 0;
  const bool has_misses = fcntl(kMissesFd, F_SETFD, FD_CLOEXEC) == 0;
  NameClientAfter(program);
  const PendingNotices notices;
  Helper helper(program, argv[2], argv[4], UniqueFd(has_output ? kSummaryFd : -1),
                UniqueFd(has_misses ? kMissesFd : -1),
                absl::string_view(argv[3]) == kVerifyArgument);
  helper.Listen(kListenerFd);
  _exit(0);  // Threads may still be waiting for a server that hangs.
}

}  // namespace
}  // namespace cubind::dropin

int main(int argc, char** argv) { return cubind::dropin::Main(argc, argv); }
