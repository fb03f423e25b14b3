// The program behind `cubind serve`, and the daemon that clients start on demand.

#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <iostream>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "server/daemon.h"
#include "server/detach.h"
#include "server/flags.h"

namespace cubind {
namespace {

// Every client takes a descriptor.
void RaiseFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

int Serve(const Config& config) {
  if (config.on_demand) Detach();
  umask(077);
  // Debian builds Abseil with this debugging aid on. It takes a global lock for each mutex.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  RaiseFileLimit();
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  sigaddset(&stop_signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  const absl::StatusOr<std::unique_ptr<Daemon>> daemon = Daemon::Start(config);
  if (!daemon.ok()) {
    if (config.on_demand && absl::IsAlreadyExists(daemon.status())) return 0;
    std::cerr << "cubind serve: " << daemon.status().message() << "\n";
    return absl::IsInvalidArgument(daemon.status()) ? 2 : 3;
  }
  if (config.on_demand) ReleaseStarter();

  // The first signal lets the jobs finish. A second does not.
  std::jthread signals([&](const std::stop_token& token) {
    int signal = 0;
    for (int count = 0; sigwait(&stop_signals, &signal) == 0 && !token.stop_requested(); ++count) {
      if (count > 0) std::_Exit(128 + signal);
      (*daemon)->RequestStop();
    }
  });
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
