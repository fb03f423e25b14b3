#include "client/guest/runner/child.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <filesystem>

namespace cubind::runner {
namespace {

constexpr int kEndingSignals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

constinit volatile std::sig_atomic_t running_child = 0;
constinit volatile std::sig_atomic_t interruption = 0;
// The parent, in a process that StartChild made.
constinit volatile std::sig_atomic_t starter = 0;

void Forward(int signal, siginfo_t* info, void* /*context*/) {
  const int saved_errno = errno;
  // What a terminal sends, or a stranger to a child of ours, has gone to the whole group.
  const bool is_for_group = info->si_code == SI_KERNEL || (starter != 0 && info->si_pid != starter);
  if (running_child > 0 && !is_for_group && interruption != signal) kill(running_child, signal);
  interruption = signal;
  errno = saved_errno;
}

}  // namespace

pid_t StartChild(const std::function<void()>& run) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  const pid_t child = fork();
  running_child = child;
  if (child == 0) starter = parent;
  for (const int signal : kEndingSignals) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;
    action = {};
    if (child != 0) {
      action.sa_sigaction = Forward;
      action.sa_flags = SA_SIGINFO | SA_RESTART;
    }
    sigaction(signal, &action, nullptr);
  }
  sigprocmask(SIG_SETMASK, &before, nullptr);
  if (child != 0) return child;

  if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent) run();
  _exit(kNotStarted);
}

void ForgetChild() { running_child = 0; }

int Interruption() { return interruption; }

void Detach(const std::vector<int>& kept) {
  prctl(PR_SET_PDEATHSIG, 0);
  setsid();
  std::error_code error;
  std::filesystem::current_path("/", error);
  std::vector<int> open;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    open.push_back(std::stoi(entry.path().filename()));
  }
  for (const int fd : open) {
    if (std::ranges::count(kept, fd) == 0) close(fd);
  }
}

}  // namespace cubind::runner
