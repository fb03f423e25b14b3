// The runner: what a process of nvcc or ptxas becomes under `cubind run`. It hands out a result
// that the run's helper has found, or runs the real tool for one. It is started for every call, so
// it loads no library but libc.

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "client/dropin/frames.h"
#include "client/programs/hand_over.h"
#include "client/programs/runner/child.h"
#include "client/programs/runner/outputs.h"
#include "client/programs/runner/streams.h"
#include "client/programs/runner/watcher.h"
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
  int RunTool(const ToolOrder& order) const;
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
  if (order.kind == ToolOrder::Kind::kWatch) return RunTool(order);
  if (order.kind != ToolOrder::Kind::kServe || !WriteFiles(order.outputs)) return BecomeRealTool();
  Put(STDOUT_FILENO, order.outputs.out);
  Put(STDERR_FILENO, order.outputs.err);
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

int Runner::RunTool(const ToolOrder& order) const {
  ToolReport report = RunWatched(call_, order);
  if (report.steps.empty()) {
    if (Interruption() != 0) return EndBy(Interruption());
    Ask(Encode(ToolReport{.obstacle = "the kernel does not let cubind observe the tool"}));
    return BecomeRealTool();
  }
  const int status = report.status;
  if (WIFSIGNALED(status)) return EndBy(WTERMSIG(status));
  if (WEXITSTATUS(status) != 0) report = {.obstacle = dropin::kCodeError};
  // A second run shows the helper whether the tool gives the same code twice.
  if (Interruption() == 0) {
    const ToolOrder next = Ask(Encode(report));
    if (next.kind == ToolOrder::Kind::kRepeat) Ask(Encode(RunWatched(call_, next)));
  }
  return Interruption() != 0 ? EndBy(Interruption()) : WEXITSTATUS(status);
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
                .arguments = {argv + 3, argv + argc},
                .terminal_width = TerminalWidth()};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    call.environment.emplace_back(*variable);
  }
  return Runner(std::move(call)).Run();
}

}  // namespace
}  // namespace cubind::programs

int main(int argc, char** argv) { return cubind::programs::Main(argc, argv); }
