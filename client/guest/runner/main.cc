// The runner: what a process of a served tool becomes under `cubind run`. It hands out a result
// that the run's agent has found, or runs the real tool for one. It is started for every call, so
// it loads no library but libc.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/plain/strings.h"
#include "client/guest/runner/child.h"
#include "client/guest/runner/outputs.h"
#include "client/guest/runner/streams.h"
#include "client/guest/runner/watcher.h"
#include "client/wire/agent_line.h"
#include "client/wire/tool_messages.h"

namespace cubind::runner {
namespace {

// Each of these returns the exit code.

int EndBy(int signal) {
  std::signal(signal, SIG_DFL);
  raise(signal);
  return 128 + signal;
}

int BecomeRealTool(const ToolCall& call) {
  setenv(kRealToolVariable, "1", 1);
  execv(call.program.c_str(), CStrings(call.arguments).data());
  std::perror(call.program.c_str());
  return 126;
}

int RunTool(const ToolCall& call, const ToolOrder& order, const AgentLine& agent) {
  ToolReport report = RunWatched(call, order);
  if (report.steps.empty()) {
    if (Interruption() != 0) return EndBy(Interruption());
    agent.Ask<ToolOrder>(ToolReport{.obstacle = "the kernel does not let cubind observe the tool"});
    return BecomeRealTool(call);
  }
  const int status = report.status;
  if (WIFSIGNALED(status)) return EndBy(WTERMSIG(status));
  if (WEXITSTATUS(status) != 0) report = {.obstacle = kCodeError, .status = status};
  // A second run shows the agent whether the tool gives the same code twice.
  if (const auto again = Interruption() == 0 ? agent.Ask<ToolOrder>(report) : std::nullopt) {
    agent.Ask<ToolOrder>(RunWatched(call, *again));
  }
  return Interruption() != 0 ? EndBy(Interruption()) : WEXITSTATUS(status);
}

int Run(const ToolCall& call) {
  const AgentLine agent{SocketAddress(Environment(kSocketVariable))};
  // A lower number is that of a standard stream that the caller has closed.
  const auto order = agent.socket() > STDERR_FILENO ? agent.Ask<ToolOrder>(call) : std::nullopt;
  if (order && order->kind == ToolOrder::Kind::kWatch) return RunTool(call, *order, agent);
  if (!order || !WriteFiles(order->outputs)) return BecomeRealTool(call);
  WriteAll(STDOUT_FILENO, order->outputs.out);
  WriteAll(STDERR_FILENO, order->outputs.err);
  return 0;
}

}  // namespace
}  // namespace cubind::runner

int main(int argc, char** argv) {
  if (argc < 4) {
    std::fputs("this program is a part of `cubind run`, which starts it\n", stderr);
    return 2;
  }
  return cubind::runner::Run({.tool = argv[1],
                              .program = argv[2],
                              .file_system = cubind::FileSystemView(),
                              .working_directory = cubind::CurrentFolder(),
                              .arguments = {argv + 3, argv + argc},
                              .environment = cubind::CurrentEnvironment(),
                              .terminal_width = cubind::runner::TerminalWidth()});
}
