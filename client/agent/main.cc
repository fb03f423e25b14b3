// cubind-agent: the client of the service that a guest must not be, since gRPC, Protocol Buffers
// and Abseil cannot share a process with every other build of themselves. It works for one `cubind
// run`, as launch.h says, or for one program's libcubind.so, as wire/library_messages.h says.

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "absl/strings/numbers.h"
#include "absl/time/clock.h"
#include "base/os/spawn.h"
#include "base/os/thread.h"
#include "base/plain/environment.h"
#include "client/agent/agent.h"
#include "client/agent/launch.h"
#include "client/agent/process_watch.h"
#include "client/service/named_program.h"
#include "client/service/notices.h"
#include "client/wire/library_messages.h"
#include "client/wire/run.h"

namespace cubind::agent {
namespace {

constexpr int kWatchIntervalMs = 50;
// A search of /proc can miss a process that is just being started, so it takes two to find none.
constexpr absl::Duration kGrace = absl::Milliseconds(500);
constexpr absl::Duration kGateInterval = absl::Milliseconds(3);

constinit volatile std::sig_atomic_t is_terminated = 0;

// Setting the GPU up takes longer than starting the daemon, so the one can hide the other. The
// longer a program has done without the driver, the less often it is looked at.
void WakeServiceWithDriver(HostFirst& service, pid_t program) {
  const absl::Time start = absl::Now();
  do {
    absl::SleepFor(absl::Milliseconds(kWatchIntervalMs) + (absl::Now() - start) / 50);
  } while (!HasLoadedDriver(program));
  service.Wake();
}

void AttendGate(Summary& summary) {
  while (summary.gate().is_closed() && !summary.gate().has_waiter()) absl::SleepFor(kGateInterval);
  summary.Finish();
}

// Returns when every process of the program has ended.
void WorkForRun(pid_t program, const std::string& socket_name, Agent& agent) {
  std::signal(SIGTERM, [](int) { is_terminated = 1; });
  Summary& summary = agent.summary();
  // Both only save time.
  StartDetachedThread([&agent, program] {
    WakeServiceWithDriver(agent.service(), program);
  }).IgnoreError();
  if (summary.gate().is_closed()) StartDetachedThread([&] { AttendGate(summary); }).IgnoreError();
  if (summary.gate().is_closed() && !Environment("CUBIND_SHARED_CACHE").empty()) PromiseToFlush();
  ProcessWatch first;
  ProcessWatch all;
  first.Add(program);
  all.Add(program);
  std::optional<absl::Time> alone_since;
  while (is_terminated == 0) {
    pollfd waiting{kListenerFd, POLLIN, 0};
    if (poll(&waiting, 1, kWatchIntervalMs) > 0) {
      UniqueFd socket(accept4(kListenerFd, nullptr, nullptr, SOCK_CLOEXEC));
      if (const std::optional<pid_t> peer = PeerOfSameUser(socket.get())) {
        all.Add(*peer);
        alone_since.reset();
        agent.Welcome(std::move(socket));
      }
    }
    // A program that is killed does not come to the gate.
    if (summary.gate().has_waiter() || !first.AnyRuns()) summary.Finish();
    if (all.AnyRuns() || (alone_since && absl::Now() - *alone_since < kGrace)) continue;
    const std::vector<pid_t> others = FindProcessesOfRun(socket_name);
    if (others.empty() && alone_since) break;
    for (const pid_t process : others) all.Add(process);
    alone_since = others.empty() ? std::optional(absl::Now()) : std::nullopt;
  }
  summary.End(/*has_seen_all=*/is_terminated == 0);
}

// Returns when the program has ended.
void WorkForLibrary() {
  // A pipe or a lock of the program's must not stay open here, nor its signals be blocked.
  CloseDescriptorsFrom(STDERR_FILENO + 1);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  setsid();
  NameClientAfter(getppid());
  // So the program has no child that it did not make, and that its wait() would wait for.
  const pid_t child = fork();
  if (child < 0) std::perror("fork");
  if (child != 0) _exit(child > 0 && WriteAll(STDIN_FILENO, std::string(1, '\0')) ? 0 : 1);
  const UniqueFd nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere.get(), stream);
  static auto& agent = *new Agent({});
  char byte = 0;
  for (UniqueFd socket;
       TEMP_FAILURE_RETRY(ReceiveWithDescriptor(STDIN_FILENO, {&byte, 1}, socket)) > 0;) {
    if (socket.valid()) agent.Welcome(std::exchange(socket, {}));
  }
}

UniqueFd Inherited(int fd) { return UniqueFd(fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 ? fd : -1); }

[[noreturn]] void Main(const std::vector<std::string>& words) {
  std::signal(SIGPIPE, SIG_IGN);
  HoldNotices();
  if (pid_t program = 0; words.size() == 5 && absl::SimpleAtoi(words[0], &program) &&
                         fcntl(kListenerFd, F_SETFD, FD_CLOEXEC) == 0) {
    NameClientAfter(program);
    const auto has = [&](char letter) { return words[4].find(letter) != std::string::npos; };
    static auto& agent =
        *new Agent({program, words[1], words[2], words[3], has(kSummaryLetter), has(kVerifyLetter),
                    has(kSparingLetter), Inherited(kSummaryFd), Inherited(kMissesFd)});
    WorkForRun(program, words[1], agent);
  } else if (words == std::vector<std::string>{kLibraryArgument, absl::StrCat(kWireFormat)}) {
    WorkForLibrary();
  } else {
    std::fputs("only the `cubind run` and libcubind.so of its own release start this\n", stderr);
    _exit(2);
  }
  _exit(0);  // Threads may still be waiting for a server that hangs.
}

}  // namespace
}  // namespace cubind::agent

int main(int argc, char** argv) { cubind::agent::Main({argv + 1, argv + argc}); }
