// cubind-worker NVRTC NVJITLINK
//
// Started by the daemon, with a socket as its standard input. It loads and warms up one
// toolchain (either path may be empty), then forks a sandboxed worker whenever asked. Each worker
// runs one job, and the parent none, so no job can leave anything behind for another.

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <optional>

#include "server/worker/channel.h"
#include "server/worker/compiler.h"
#include "server/worker/linker.h"
#include "server/worker/sandbox.h"
#include "server/worker/virtual_disk.h"
#include "server/worker/warm_pages.h"

namespace cubind::worker {
namespace {

struct Tools {
  std::optional<Compiler> compiler;
  std::optional<Linker> linker;
  WarmPages warm_pages;
};

absl::StatusOr<Tools> LoadTools(const std::string& nvrtc, const std::string& nvjitlink) {
  Tools tools;
  if (!nvrtc.empty()) {
    CUBIND_ASSIGN_OR_RETURN(tools.compiler, Compiler::Load(nvrtc));
  }
  if (!nvjitlink.empty()) {
    CUBIND_ASSIGN_OR_RETURN(tools.linker, Linker::Load(nvjitlink));
  }
  tools.warm_pages = WarmPages::OfThisProcess();
  return tools;
}

absl::Status ServeJob(const Tools& tools, Channel& daemon) {
  CUBIND_ASSIGN_OR_RETURN(const RollCall call, daemon.Receive<RollCall>());
  CUBIND_RETURN_IF_ERROR(daemon.Send(call));
  CUBIND_ASSIGN_OR_RETURN(const Job job, daemon.Receive<Job>());
  const UniqueFd pch_file = daemon.TakeFd();
  std::vector<std::string> inputs(job.has_link() ? job.link().inputs()
                                                 : 1 + job.compile().header_names_size());
  for (std::string& input : inputs) {
    CUBIND_ASSIGN_OR_RETURN(input, daemon.ReceiveFrame());
  }
  Product product = Product::Failure(Done::FAULT, "the toolchain lacks the library for this job");
  if (job.has_link() && tools.linker) {
    product = tools.linker->Link(job, std::move(inputs));
  } else if (job.has_compile() && tools.compiler) {
    const VirtualDisk disk(&daemon, job.compile().working_directory(), pch_file.get());
    product = tools.compiler->Compile(job, inputs);
  }
  Report report;
  *report.mutable_done() = std::move(product.done);
  CUBIND_RETURN_IF_ERROR(daemon.Send(report));
  for (const std::string& output : product.outputs)
    CUBIND_RETURN_IF_ERROR(daemon.SendFrame(output));
  return absl::OkStatus();
}

[[noreturn]] void RunWorker(const Tools& tools, pid_t parent, UniqueFd socket) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  prctl(PR_SET_NAME, "cubind-worker");
  // When memory runs out, the kernel should take a worker rather than the daemon.
  if (FILE* score = std::fopen("/proc/self/oom_score_adj", "w")) {
    std::fputs("1000", score);
    std::fclose(score);
  }

  // The worker's socket takes the place of its parent's.
  dup2(socket.get(), STDIN_FILENO);
  socket = UniqueFd();
  Channel daemon{UniqueFd(STDIN_FILENO)};
  Ready ready;
  ready.set_landlock(EnterLandlock());
  ready.set_seccomp(EnterSeccomp());
  if (daemon.Send(ready).ok()) {
    tools.warm_pages.FaultIn([&] { return daemon.IsQuiet(); });
    ServeJob(tools, daemon).IgnoreError();
  }
  _exit(0);
}

// A worker is reaped only on request, so its id stays its own while the daemon watches it.
absl::Status ServeParentRequest(const Tools& tools, Channel& daemon) {
  CUBIND_ASSIGN_OR_RETURN(const ParentRequest request, daemon.Receive<ParentRequest>());
  ParentReply reply;
  if (request.end_process() > 0) {
    int wait_status = 0;
    kill(request.end_process(), SIGKILL);
    waitpid(request.end_process(), &wait_status, 0);
    reply.set_wait_status(wait_status);
  } else {
    UniqueFd socket = daemon.TakeFd();
    const pid_t parent = getpid();
    reply.set_process(fork());
    if (reply.process() == 0) RunWorker(tools, parent, std::move(socket));
  }
  return daemon.Send(reply);
}

void SetSoftLimit(int resource, rlim_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = std::min(value, limit.rlim_max);
  setrlimit(resource, &limit);
}

int Main(const std::string& nvrtc, const std::string& nvjitlink) {
  prctl(PR_SET_NAME, "cubind-parent");
  SetSoftLimit(RLIMIT_CORE, 0);
  SetSoftLimit(RLIMIT_STACK, rlim_t{64} << 20);

  Channel daemon{UniqueFd(STDIN_FILENO)};
  const absl::StatusOr<Tools> tools = LoadTools(nvrtc, nvjitlink);
  Hello hello;
  if (!tools.ok()) {
    hello.set_error(std::string(tools.status().message()));
  } else if (tools->compiler) {
    hello.set_version(tools->compiler->version());
    hello.set_makes_pch(tools->compiler->makes_pch());
    for (const int number : tools->compiler->architectures()) hello.add_architectures(number);
  } else if (tools->linker) {
    hello.set_version(tools->linker->version());
  }
  absl::Status status = daemon.Send(hello);
  while (tools.ok() && status.ok()) status = ServeParentRequest(*tools, daemon);
  // The libraries' destructors have nothing to save.
  _exit(0);
}

}  // namespace
}  // namespace cubind::worker

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("cubind-worker is started by `cubind serve`, not by hand\n", stderr);
    return 2;
  }
  return cubind::worker::Main(argv[1], argv[2]);
}
