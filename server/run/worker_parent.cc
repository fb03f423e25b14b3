#include "server/run/worker_parent.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>

#include "absl/time/clock.h"
#include "base/os/install_paths.h"
#include "base/os/spawn.h"
#include "base/plain/environment.h"
#include "server/run/resumer.h"

namespace cubind {
namespace {

constexpr absl::Duration kStartTimeout = absl::Seconds(120);
constexpr absl::Duration kReplyTimeout = absl::Seconds(20);

// The compilers read many variables. None of the daemon's reaches them, so none is in the key.
std::vector<std::string> FixedEnvironment() {
  std::vector<std::string> variables = {"LC_ALL=C", "TZ=UTC", "CUDA_CACHE_DISABLE=1"};
  // Each job grows its heap anew, which for CUB takes 46,000 page faults without huge pages.
  variables.emplace_back("GLIBC_TUNABLES=glibc.malloc.hugetlb=1");
  // It may be how the worker finds its own libraries. The toolchain's are opened by path.
  if (const std::string path = Environment("LD_LIBRARY_PATH"); !path.empty()) {
    variables.push_back("LD_LIBRARY_PATH=" + path);
  }
  return variables;
}

struct WorkerProgram {
  std::string path;
  UniqueFd file;
};

// It is held open from its first use, so that an upgrade does not give a running daemon the
// workers of another version.
const absl::StatusOr<WorkerProgram>& OwnWorkerProgram() {
  static const auto* const program = new auto([]() -> absl::StatusOr<WorkerProgram> {
    CUBIND_ASSIGN_OR_RETURN(std::string path, FindInstalledFile("libexec/cubind/cubind-worker"));
    UniqueFd file(open(path.c_str(), O_PATH | O_CLOEXEC));
    return WorkerProgram{std::move(path), std::move(file)};
  }());
  return *program;
}

}  // namespace

worker::Channel::Watchdog GiveUpAfter(absl::Duration timeout, pid_t process) {
  return [deadline = absl::Now() + timeout, resumer = Resumer(process)]() mutable {
    resumer.Check();
    return absl::Now() < deadline ? absl::OkStatus() : absl::UnavailableError("it does not answer");
  };
}

absl::StatusOr<std::shared_ptr<WorkerParent>> WorkerParent::Start(const std::string& nvrtc,
                                                                  const std::string& nvjitlink) {
  const absl::StatusOr<WorkerProgram>& program = OwnWorkerProgram();
  CUBIND_RETURN_IF_ERROR(program.status());
  CUBIND_ASSIGN_OR_RETURN(auto sockets, worker::Channel::MakeSocketPair());
  CUBIND_ASSIGN_OR_RETURN(const pid_t process,
                          Spawn({.program = program->path,
                                 .program_file = program->file.get(),
                                 .arguments = {program->path, nvrtc, nvjitlink},
                                 .environment = FixedEnvironment(),
                                 .input = sockets.second.get()}));
  sockets.second = UniqueFd();
  auto parent = std::make_shared<WorkerParent>(process, std::move(sockets.first));

  const absl::MutexLock lock(&parent->mutex_);
  parent->channel_.set_watchdog(GiveUpAfter(kStartTimeout, process));
  absl::StatusOr<worker::Hello> hello = parent->channel_.Receive<worker::Hello>();
  if (!hello.ok())
    return absl::FailedPreconditionError("its libraries crashed or hung when loaded");
  if (!hello->error().empty()) return absl::FailedPreconditionError(hello->error());
  parent->hello_ = *std::move(hello);
  return parent;
}

WorkerParent::~WorkerParent() {
  kill(process_, SIGKILL);
  waitpid(process_, nullptr, 0);
}

absl::StatusOr<pid_t> WorkerParent::Fork(const UniqueFd& socket) {
  CUBIND_ASSIGN_OR_RETURN(const worker::ParentReply reply, Ask({}, socket.get()));
  if (reply.process() <= 0) return absl::ResourceExhaustedError("cannot fork a worker");
  return reply.process();
}

std::optional<int> WorkerParent::End(pid_t worker) {
  worker::ParentRequest request;
  request.set_end_process(worker);
  const absl::StatusOr<worker::ParentReply> reply = Ask(request, -1);
  if (!reply.ok()) return std::nullopt;
  return reply->wait_status();
}

bool WorkerParent::IsAlive() {
  const absl::MutexLock lock(&mutex_);
  return channel_.IsQuiet();
}

absl::StatusOr<worker::ParentReply> WorkerParent::Ask(const worker::ParentRequest& request,
                                                      int fd) {
  const absl::MutexLock lock(&mutex_);
  channel_.set_watchdog(GiveUpAfter(kReplyTimeout, process_));
  if (channel_.Send(request, fd).ok()) {
    if (auto reply = channel_.Receive<worker::ParentReply>(); reply.ok()) return reply;
  }
  kill(process_, SIGKILL);
  return absl::AbortedError("the parent of the workers died");
}

}  // namespace cubind
