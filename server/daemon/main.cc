// The program behind `cubind serve`, and the daemon that clients start on demand.

#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "base/os/hard_limits.h"
#include "server/daemon/daemon.h"
#include "server/daemon/detach.h"
#include "server/daemon/flags.h"
#include "server/rpc/acceptor.h"

namespace cubind {
namespace {

// Every client takes a descriptor.
void RaiseFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Otherwise each thread's stack follows the `ulimit -s` that the daemon was started under.
void FixThreadStacks() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{4} << 20);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

// gRPC serialises a large result in pieces of 1 MiB, which each thread's arena would keep.
void ReturnLargeBlocks() {
  mallopt(M_MMAP_THRESHOLD, 1'000'000);
  mallopt(M_TRIM_THRESHOLD, 2'000'000);
}

// gRPC and RocksDB abort when they cannot get a thread or a descriptor.
void ExplainAbort(int /*signal*/) {
  alarm(5);  // The abort may have come from within malloc, which would now hang.
  // NOLINTBEGIN(bugprone-signal-handler): abort is synchronous, and the process is lost anyway.
  if (const absl::Status room = CheckRoomToRun(); !room.ok()) {
    std::cerr << "cubind serve: " << room.message() << "\n";
    std::_Exit(3);
  }
  // NOLINTEND(bugprone-signal-handler)
}

int Serve(const Config& config) {
  if (config.on_demand) Detach();
  umask(077);
  // Debian builds Abseil with this debugging aid on. It takes a global lock for each mutex.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  RaiseFileLimit();
  FixThreadStacks();
  ReturnLargeBlocks();
  // This grows the table of descriptors, which takes milliseconds once there are threads.
  CheckRoomForClient().IgnoreError();
  std::signal(SIGABRT, ExplainAbort);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  sigaddset(&stop_signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  const absl::StatusOr<std::unique_ptr<Daemon>> daemon = Daemon::Start(config);
  if (!daemon.ok()) {
    std::cerr << "cubind serve: " << daemon.status().message() << "\n";
    return absl::IsInvalidArgument(daemon.status()) ? 2 : 3;
  }

  // The first signal lets the jobs finish. A second does not.
  std::jthread signals([&](const std::stop_token& token) {
    int signal = 0;
    for (int count = 0; sigwait(&stop_signals, &signal) == 0 && !token.stop_requested(); ++count) {
      if (count > 0) std::_Exit(128 + signal);
      (*daemon)->RequestStop();
    }
  });
  if (config.on_demand) ReleaseStarter();
  (*daemon)->Run();
  signals.request_stop();
  pthread_kill(signals.native_handle(), SIGINT);
  return 0;
}

}  // namespace
}  // namespace cubind

int main(int argc, char** argv) {
  const std::variant<cubind::Config, int> flags = cubind::ParseFlags(argc, argv);
  const auto* config = std::get_if<cubind::Config>(&flags);
  return config != nullptr ? cubind::Serve(*config) : *std::get_if<int>(&flags);
}
