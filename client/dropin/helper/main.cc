// The helper of one `cubind run`: the client of the service that the shim must not be. launch.h
// says how it is started.

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "client/dropin/helper/process_watch.h"
#include "client/dropin/helper/same_code.h"
#include "client/dropin/helper/service.h"
#include "client/dropin/helper/summary.h"
#include "client/dropin/launch.h"

namespace cubind::dropin {
namespace {

// A process of the program may be stopped, as by Ctrl-Z, for any length of time. If it takes
// longer than this in the middle of a frame, it compiles that one kernel itself.
constexpr int kPatienceMs = 60'000;
constexpr int kWatchIntervalMs = 50;
// A new process is heard from only once it is loaded, which can be after its parent has ended.
constexpr absl::Duration kGrace = absl::Milliseconds(500);

class Helper {
 public:
  Helper(UniqueFd summary_output, bool verify)
      : service_(Settings::FromEnvironment()),
        summary_(std::move(summary_output)),
        verify_(verify) {}

  // Returns when every process of the program has ended.
  void Listen(int listener, pid_t program);

 private:
  void Converse(int socket);
  Reply Answer(Request request, int socket);
  absl::StatusOr<Reply> Serve(Request request, int socket);

  Service service_;
  Summary summary_;
  const bool verify_;
};

void Helper::Listen(int listener, pid_t program) {
  ProcessWatch first;
  ProcessWatch all;
  first.Add(program);
  all.Add(program);
  for (absl::Time last_seen = absl::Now(); absl::Now() - last_seen < kGrace;) {
    pollfd waiting{listener, POLLIN, 0};
    if (poll(&waiting, 1, kWatchIntervalMs) > 0) {
      UniqueFd socket(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
      if (const std::optional<pid_t> peer = PeerOfSameUser(socket.get())) {
        all.Add(*peer);
        last_seen = absl::Now();
        std::thread([this, socket = std::move(socket)] { Converse(socket.get()); }).detach();
      }
    }
    // For a program that is killed, and so sends no kFinish.
    if (!first.AnyRuns()) summary_.Finish();
    if (all.AnyRuns()) last_seen = absl::Now();
  }
}

void Helper::Converse(int socket) {
  const std::optional<std::string> frame = ReceiveFrame(socket, kPatienceMs);
  std::optional<Request> request = frame ? DecodeRequest(*frame) : std::nullopt;
  if (request) SendFrame(socket, Encode(Answer(*std::move(request), socket)), kPatienceMs);
}

Reply Helper::Answer(Request request, int socket) {
  switch (request.kind) {
    case Request::Kind::kPassed:
      summary_.CountPassed(request.text);
      return {};
    case Request::Kind::kWake:
      service_.Wake();
      return {};
    case Request::Kind::kFinish:
      summary_.Finish();
      return {};
    case Request::Kind::kCompare: {
      const bool is_same =
          request.items.size() == 2 && SameCode(request.items[0].data, request.items[1].data);
      summary_.CountComparison(request.name, is_same);
      return {.kind = is_same ? Reply::Kind::kServed : Reply::Kind::kDeclined};
    }
    default: {
      absl::StatusOr<Reply> reply = Serve(std::move(request), socket);
      if (reply.ok()) return *std::move(reply);
      summary_.CountPassed(reply.status().message());
      return {};
    }
  }
}

absl::StatusOr<Reply> Helper::Serve(Request request, int socket) {
  CUBIND_ASSIGN_OR_RETURN(Job described, Job::For(std::move(request)));
  const auto job = std::make_shared<const Job>(std::move(described));
  const auto keep_waiting = [&] {
    SendFrame(socket, Encode(Reply{.kind = Reply::Kind::kWorking}), kPatienceMs);
  };
  CUBIND_ASSIGN_OR_RETURN(v1::Result result, service_.Build(job, keep_waiting));
  const v1::Origin origin = result.origin();
  const double seconds = result.build_seconds();
  CUBIND_ASSIGN_OR_RETURN(Reply reply, job->ReplyFrom(std::move(result)));

  if (origin == v1::ORIGIN_COMPILED) {
    summary_.CountBuild(std::holds_alternative<LinkSpec>(job->spec.work));
  } else {
    summary_.CountHit(verify_ ? 0 : seconds);
  }
  if (verify_) {
    reply.kind = Reply::Kind::kServedToVerify;
    if (!reply.ltoir.empty()) summary_.CountUncomparedLtoIr();
  }
  return reply;
}

int Main(int argc, char** argv) {
  pid_t program = 0;
  if (argc != 3 || !absl::SimpleAtoi(argv[1], &program) ||
      fcntl(kListenerFd, F_SETFD, FD_CLOEXEC) != 0) {
    std::fputs("this program is a part of `cubind run`, which starts it\n", stderr);
    return 2;
  }
  std::signal(SIGPIPE, SIG_IGN);
  const bool has_output = fcntl(kSummaryFd, F_SETFD, FD_CLOEXEC) == 0;
  Helper helper(UniqueFd(has_output ? kSummaryFd : -1),
                absl::string_view(argv[2]) == kVerifyArgument);
  helper.Listen(kListenerFd, program);
  _exit(0);  // Threads may still be waiting for a server that hangs.
}

}  // namespace
}  // namespace cubind::dropin

int main(int argc, char** argv) { return cubind::dropin::Main(argc, argv); }
