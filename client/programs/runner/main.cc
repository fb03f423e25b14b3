// The runner: what a process of nvcc or ptxas becomes under `cubind run`. It hands out a result
// that the run's helper has found, or runs the real tool for one. It is started for every call, so
// it loads no library but libc.

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "client/dropin/frames.h"
#include "client/programs/hand_over.h"
#include "client/programs/runner/observer.h"
#include "client/programs/runner/outputs.h"
#include "client/programs/tool_frames.h"

namespace cubind::programs {
namespace {

// The helper sends kWait twice a second, so this much silence means that it is stuck.
constexpr int kPatienceMs = 4000;

class Runner {
 public:
  explicit Runner(ToolCall call) : call_(std::move(call)) {}

  // Returns the exit code.
  int Run();

 private:
  bool Connect();
  ToolOrder Ask(const std::string& frame) const;
  int RunTool(const ToolOrder& order);
  void Repeat(const ToolOrder& order) const;
  int RunIn(const Scratch& scratch, const ToolOrder& order, ToolReport& report) const;
  int GiveUp(const std::string& reason) const;
  int BecomeRealTool() const;

  const ToolCall call_;
  int helper_ = -1;
};

int EndBy(int signal) {
  std::signal(signal, SIG_DFL);
  raise(signal);
  return 128 + signal;
}

int Runner::Run() {
  if (!Connect()) return BecomeRealTool();
  const ToolOrder order = Ask(Encode(call_));
  if (order.kind == ToolOrder::Kind::kObserve || order.kind == ToolOrder::Kind::kRun) {
    return RunTool(order);
  }
  if (order.kind != ToolOrder::Kind::kServe || !WriteFiles(order, order.outputs)) {
    return BecomeRealTool();
  }
  WriteStreams(order.outputs);
  return 0;
}

bool Runner::Connect() {
  const char* name = std::getenv(dropin::kSocketVariable);
  if (name == nullptr) return false;
  const dropin::SocketAddress address(name);
  helper_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  // A lower number is that of a standard stream that the caller has closed.
  return helper_ > STDERR_FILENO && connect(helper_, address.get(), address.size) == 0 &&
         dropin::PeerOfSameUser(helper_).has_value();
}

ToolOrder Runner::Ask(const std::string& frame) const {
  if (!SendFrame(helper_, frame, kPatienceMs)) return {};
  while (const std::optional<std::string> answer = ReceiveFrame(helper_, kPatienceMs)) {
    ToolOrder order = DecodeToolOrder(*answer).value_or(ToolOrder());
    if (order.kind != ToolOrder::Kind::kWait) return order;
    if (!order.outputs.err.empty()) std::fputs(order.outputs.err.c_str(), stderr);
  }
  return {};
}

int Runner::RunTool(const ToolOrder& order) {
  const std::optional<Scratch> scratch = Scratch::Make(order);
  if (!scratch) return GiveUp("the temporary folder cannot be written");
  ToolReport report;
  const int status = RunIn(*scratch, order, report);
  const bool is_whole = scratch->Collect(report.outputs);
  scratch->Remove();

  if (Interruption() != 0 || WIFSIGNALED(status)) {
    WriteStreams(report.outputs);
    return EndBy(Interruption() != 0 ? Interruption() : WTERMSIG(status));
  }
  if (WEXITSTATUS(status) == kNotStarted) {
    return GiveUp("the kernel does not let cubind observe the tool");
  }
  if (WEXITSTATUS(status) != 0) {
    if (!report.obstacle.empty()) return GiveUp(report.obstacle);
    WriteStreams(report.outputs);
    Ask(Encode(ToolReport{.obstacle = dropin::kCodeError}));
    return WEXITSTATUS(status);
  }
  if (!is_whole) return GiveUp("the tool writes other files than its outputs");
  if (!WriteFiles(order, report.outputs)) return GiveUp("an output cannot be written");
  WriteStreams(report.outputs);
  if (const ToolOrder next = Ask(Encode(report)); next.kind == ToolOrder::Kind::kRun) Repeat(next);
  return Interruption() != 0 ? EndBy(Interruption()) : 0;
}

// Shows the helper whether the tool gives the same code twice. The caller gets nothing of it.
void Runner::Repeat(const ToolOrder& order) const {
  ToolReport report;
  if (const std::optional<Scratch> scratch = Scratch::Make(order)) {
    RunIn(*scratch, order, report);
    scratch->Collect(report.outputs);
    scratch->Remove();
  }
  Ask(Encode(report));
}

int Runner::RunIn(const Scratch& scratch, const ToolOrder& order, ToolReport& report) const {
  ChildCommand command{call_.program, order.arguments, order.environment, scratch.out(),
                       scratch.err()};
  command.arguments.insert(command.arguments.end(), {"-o", scratch.code_path()});
  if (!order.dependency_path.empty()) {
    command.arguments.insert(command.arguments.end(), {"-MF", scratch.dependency_path()});
  }
  command.environment.push_back("TMPDIR=" + scratch.folder());
  if (order.kind == ToolOrder::Kind::kRun) {
    return AwaitChild(StartChild(command, [] { return true; }));
  }
  Trace trace(scratch.folder(), call_.working_directory);
  const auto start = std::chrono::steady_clock::now();
  const int status = RunObserved(command, trace);
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  report.obstacle = trace.obstacle();
  report.accesses = std::move(trace.accesses());
  return status;
}

int Runner::GiveUp(const std::string& reason) const {
  Ask(Encode(ToolReport{.obstacle = reason}));
  return Interruption() != 0 ? EndBy(Interruption()) : BecomeRealTool();
}

int Runner::BecomeRealTool() const {
  setenv(kRealToolVariable, "1", 1);
  execv(call_.program.c_str(), PointersTo(call_.arguments).data());
  std::perror(call_.program.c_str());
  return 126;
}

int Main(int argc, char** argv) {
  if (argc < 4) {
    std::fputs("this program is a part of `cubind run`, which starts it\n", stderr);
    return 2;
  }
  char folder[PATH_MAX];
  ToolCall call{.tool = argv[1],
                .program = argv[2],
                .file_system = FileSystemView(),
                .working_directory = getcwd(folder, sizeof folder) == nullptr ? "" : folder,
                .arguments = {argv + 3, argv + argc}};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    call.environment.emplace_back(*variable);
  }
  return Runner(std::move(call)).Run();
}

}  // namespace
}  // namespace cubind::programs

int main(int argc, char** argv) { return cubind::programs::Main(argc, argv); }
