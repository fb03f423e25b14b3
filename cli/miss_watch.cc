#include "cli/miss_watch.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <map>
#include <optional>
#include <string>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/os/file.h"
#include "client/agent/launch.h"

namespace cubind::cli {
namespace {

constexpr size_t kMaxNamed = 50;
constexpr char kSawNothing[] =
    "saw no call of a compiler, so nothing is proved. Most likely the program found its kernels in "
    "its own cache: run it with an empty home folder. Or it compiles nothing, has its compiler "
    "linked in statically, or compiles as another user or with a cleared environment";

// What the agent writes to the pipe.
class MissLines {
 public:
  explicit MissLines(UniqueFd pipe) : pipe_(std::move(pipe)) {
    fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
  }

  // Negative once the agent has ended.
  int fd() const { return pipe_.get(); }

  void Drain() {
    char buffer[4096];
    ssize_t count = 0;
    while ((count = read(pipe_.get(), buffer, sizeof buffer)) > 0) text_.append(buffer, count);
    if (count == 0) pipe_ = UniqueFd();
  }

  // Returns whether there were calls, and no miss among them.
  bool Report(bool has_program_failed) const {
    std::map<absl::string_view, int> misses;
    for (absl::string_view line : absl::StrSplit(text_, '\n', absl::SkipEmpty())) {
      if (absl::ConsumePrefix(&line, agent::kLoadedLine)) {
        std::cerr << "cubind run: --fail-on-miss: the program loaded " << line
                  << ", which cubind does not serve; what it compiled with that went unseen\n";
      } else {
        ++misses[line];
      }
    }
    const bool saw_call = misses.erase(agent::kSawCallLine) > 0;
    const bool saw_all = misses.erase(agent::kSawAllLine) > 0 || pipe_.valid();
    if (!misses.empty()) {
      Name(misses);
    } else if (!saw_all) {
      std::cerr << "cubind run: --fail-on-miss: the agent ended early, so misses went unseen\n";
    } else if (!saw_call && !has_program_failed) {
      std::cerr << "cubind run: --fail-on-miss: " << kSawNothing << "\n";
    }
    return misses.empty() && saw_all && saw_call;
  }

 private:
  static void Name(const std::map<absl::string_view, int>& misses) {
    int total = 0;
    for (const auto& [line, count] : misses) total += count;
    std::cerr << "cubind run: --fail-on-miss: " << total
              << (total == 1 ? " call was" : " calls were")
              << " not served from the cache; `cubind explain` says why\n";
    size_t named = 0;
    for (const auto& [line, count] : misses) {
      if (named++ == kMaxNamed) {
        std::cerr << "  and " << misses.size() - kMaxNamed << " more\n";
        break;
      }
      std::cerr << "  " << line << (count > 1 ? ", " + std::to_string(count) + " times" : "")
                << "\n";
    }
  }

  UniqueFd pipe_;
  std::string text_;
};

// Reaps the orphans too that come to a container's first process.
std::optional<int> ExitCodeOf(pid_t child) {
  int status = 0;
  for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (ended == child) return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return std::nullopt;
}

}  // namespace

int WatchForMisses(const std::function<int(int misses_fd)>& run, int failure) {
  sigset_t watched;
  sigset_t old_mask;
  sigemptyset(&watched);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    sigaddset(&watched, signal);
  }
  pthread_sigmask(SIG_BLOCK, &watched, &old_mask);
  // If it is ignored, the child's status is lost.
  const sighandler_t old_handler = std::signal(SIGCHLD, SIG_DFL);
  const UniqueFd signals(signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK));
  int ends[2] = {-1, -1};
  const pid_t child = signals.valid() && pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) {
    std::perror("cubind run: cannot start the program");
    return failure;
  }
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::signal(SIGCHLD, old_handler);
    pthread_sigmask(SIG_SETMASK, &old_mask, nullptr);
    _exit(run(ends[1]));
  }
  close(ends[1]);
  MissLines misses{UniqueFd(ends[0])};
  std::optional<int> code;
  while (!code) {
    pollfd events[] = {{signals.get(), POLLIN, 0}, {misses.fd(), POLLIN, 0}};
    poll(events, std::size(events), -1);
    for (signalfd_siginfo info{}; read(signals.get(), &info, sizeof info) > 0;) {
      // A terminal's signals reach the child by themselves.
      const int signal = static_cast<int>(info.ssi_signo);
      if (signal != SIGCHLD && info.ssi_code != SI_KERNEL) kill(child, signal);
    }
    code = ExitCodeOf(child);
    misses.Drain();
  }
  const bool were_hits = misses.Report(*code != 0);
  return *code != 0 || were_hits ? *code : failure;
}

}  // namespace cubind::cli
