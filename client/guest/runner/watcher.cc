#include "client/guest/runner/watcher.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>

#include "base/plain/frame_socket.h"
#include "base/plain/strings.h"
#include "client/guest/runner/child.h"
#include "client/guest/runner/observer.h"
#include "client/guest/runner/streams.h"

namespace cubind::runner {
namespace {

[[noreturn]] void Watch(const ToolCall& call, const ToolOrder& order, const Streams& streams,
                        int runner) {
  const auto become_tool = [&] {
    if (!streams.Attach()) return;
    execve(call.program.c_str(), CStrings(call.arguments).data(),
           CStrings(order.environment).data());
  };
  Trace trace(call.working_directory, order.outputs.files);
  Observer observer;
  const auto start = std::chrono::steady_clock::now();
  const std::optional<int> status = observer.Run(become_tool, trace);
  streams.CloseToolsEnds();

  ToolReport report = trace.Finish();
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  rusage used{};
  getrusage(RUSAGE_CHILDREN, &used);
  report.peak_memory = static_cast<uint64_t>(used.ru_maxrss) << 10;
  report.status = status.value_or(W_EXITCODE(kNotStarted, 0));
  const bool has_processes_left = observer.HasProcessesLeft();
  report.has_left_processes = has_processes_left;
  std::string frame = Encode(report);
  if (frame.size() > kMaxFrameSize) {
    frame = Encode(ToolReport{.obstacle = "a compile whose files are too large",
                              .steps = {ToolStep()},
                              .status = report.status,
                              .has_left_processes = report.has_left_processes});
  }
  if (has_processes_left) {
    std::vector<int> kept = observer.Descriptors();
    kept.push_back(runner);
    Detach(kept);
  }
  SendFrame(runner, frame, kEndlessPatience);
  if (has_processes_left) observer.AttendThoseLeft();
  _exit(0);
}

}  // namespace

ToolReport RunWatched(const ToolCall& call, const ToolOrder& order) {
  std::optional<Streams> streams = Streams::Open(order.kind == ToolOrder::Kind::kWatch);
  int ends[2];
  if (!streams || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return {};
  const pid_t watcher = StartChild([&] { Watch(call, order, *streams, ends[1]); });
  close(ends[1]);
  streams->CloseToolsEnds();
  if (watcher < 0) return {};

  ToolOutputs messages;
  streams->PumpUntil(ends[0], messages);
  const std::optional<std::string> frame = ReceiveFrame(ends[0], kEndlessPatience);
  close(ends[0]);
  std::optional<ToolReport> report = Decode<ToolReport>(frame.value_or(""));
  // A watcher that was killed has taken the tool with it.
  if (!report) report = ToolReport{.steps = {ToolStep()}, .status = W_EXITCODE(0, SIGKILL)};
  if (report->has_left_processes) {
    report->obstacle = "the tool leaves a process behind";
    streams->PumpInBackground();
  } else {
    streams->PumpUntil(-1, messages);
    waitpid(watcher, nullptr, 0);
  }
  ForgetChild();
  report->outputs.out = std::move(messages.out);
  report->outputs.err = std::move(messages.err);
  return *std::move(report);
}

}  // namespace cubind::runner
