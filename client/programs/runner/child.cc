#include "client/programs/runner/child.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace cubind::programs {
namespace {

constexpr int kEndingSignals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

constinit volatile std::sig_atomic_t running_child = 0;
constinit volatile std::sig_atomic_t interruption = 0;

void Forward(int signal, siginfo_t* info, void* /*context*/) {
  const int saved_errno = errno;
  interruption = signal;
  // A terminal signals the whole group by itself.
  if (running_child > 0 && info->si_code != SI_KERNEL) kill(running_child, signal);
  errno = saved_errno;
}

}  // namespace

pid_t StartChild(const ChildCommand& command, const std::function<bool()>& prepare) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  const pid_t child = fork();
  running_child = child;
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

  const std::vector<char*> arguments = PointersTo(command.arguments);
  const std::vector<char*> environment = PointersTo(command.environment);
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
      dup2(command.out, STDOUT_FILENO) >= 0 && dup2(command.err, STDERR_FILENO) >= 0 && prepare()) {
    execve(command.program.c_str(), arguments.data(), environment.data());
  }
  _exit(kNotStarted);
}

int AwaitChild(pid_t child) {
  int status = W_EXITCODE(kNotStarted, 0);
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  running_child = 0;
  return status;
}

int Interruption() { return interruption; }

std::vector<char*> PointersTo(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace cubind::programs
