#include "client/guest/shim/ask_agent.h"

#include <pthread.h>
#include <unistd.h>

#include <cerrno>

#include "base/plain/utc_offset.h"
#include "client/guest/shim/this_run.h"
#include "client/wire/agent_line.h"

namespace cubind::shim {
namespace {

// Variables that change what the compilers do. The workers do not see them.
constexpr std::string_view kCompilerVariables[] = {
    "NVRTC", "NVJITLINK_", "LIBNVVM_", "NV_NVVM_", "NVVM_IR_", "LLVM_OVERRIDE_PRODUCER"};

// Calls `talk` with the address of the run's agent, if there is one, and leaves no trace of it.
void WithAgent(const auto& talk) {
  if (!ThisRun::Get().agent) return;
  const int saved_errno = errno;
  // A thread cancelled in here would unwind through the program's C frames.
  int cancel_state = PTHREAD_CANCEL_ENABLE;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  talk(*ThisRun::Get().agent);
  pthread_setcancelstate(cancel_state, nullptr);
  errno = saved_errno;
}

CompilerReply Ask(const CompilerCall& call) {
  std::optional<CompilerReply> reply;
  WithAgent([&](const SocketAddress& agent) { reply = AgentLine(agent).Ask<CompilerReply>(call); });
  return std::move(reply).value_or(CompilerReply());
}

// The name of a variable that rules the service out, or "".
std::string_view CompilerVariable() {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    for (const std::string_view prefix : kCompilerVariables) {
      if (variable.starts_with(prefix)) return variable.substr(0, variable.find('='));
    }
  }
  return {};
}

}  // namespace

CompilerReply AskAgent(CompilerCall request, const Library& library) {
  std::string obstacle;
  const std::optional<std::string> path = library.PathOnDisk();
  request.working_directory = CurrentFolder();
  if (const std::string_view variable = CompilerVariable(); !variable.empty()) {
    obstacle = std::string(variable) + " is set";
  } else if (!path) {
    obstacle = "library replaced since it was loaded";
  } else if (request.working_directory.empty()) {
    obstacle = "no working directory";
  }
  if (!obstacle.empty()) {
    ReportPassed(request.kind == CompilerCall::Kind::kCompile ? kCompilerTool : kLinkerTool,
                 obstacle);
    return {};
  }
  request.library = *path;
  request.file_system = FileSystemView();
  request.utc_offset_seconds = UtcOffset();
  return Ask(request);
}

void ReportPassed(const char* tool, std::string_view reason) {
  WithAgent([&](const SocketAddress& agent) {
    AgentLine::Tell(agent, {Tally::Kind::kPassed, "a call", std::string(reason), 0, tool});
  });
}

void ReportPrivateCompile() {
  WithAgent([&](const SocketAddress& agent) {
    AgentLine::Tell(agent, {Tally::Kind::kLoaded, "NVRTC's private interface for cuDNN"});
    AgentLine::Tell(
        agent, {Tally::Kind::kPassedWithoutMiss, "a call", "unknown handle", 0, kCompilerTool});
  });
}

bool IsSameCode(const std::string& name, const std::string& served, const std::string& real,
                std::vector<std::string> receipts) {
  const CompilerReply reply = Ask({.kind = CompilerCall::Kind::kCompare,
                                   .name = name,
                                   .items = {{.data = served}, {.data = real}},
                                   .receipts = std::move(receipts)});
  return reply.kind == CompilerReply::Kind::kServed;
}

}  // namespace cubind::shim
