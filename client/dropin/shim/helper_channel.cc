#include "client/dropin/shim/helper_channel.h"

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "client/dropin/shim/shim_lock.h"

namespace cubind::dropin {
namespace {

// The helper sends kWorking twice a second, so this much silence means that it is stuck.
constexpr int kPatienceMs = 4000;
constexpr time_t kRestSeconds = 60;

// Variables that change what the compilers do. The workers do not see them.
constexpr std::string_view kCompilerVariables[] = {
    "NVRTC", "NVJITLINK_", "LIBNVVM_", "NV_NVVM_", "NVVM_IR_", "LLVM_OVERRIDE_PRODUCER"};

// What `cubind run` said. It is read once, since a program may clear its environment.
struct Run {
  std::optional<SocketAddress> helper;
  pid_t summary_process = 0;
  std::string finish_frame;
};

const Run& ThisRun() {
  static const Run* const run = [] {
    auto* made = new Run;
    if (const char* name = std::getenv(kSocketVariable)) made->helper.emplace(name);
    if (const char* id = std::getenv(kSummaryVariable)) {
      made->summary_process = static_cast<pid_t>(std::strtol(id, nullptr, 10));
    }
    made->finish_frame = Encode(Request{.kind = Request::Kind::kFinish});
    return made;
  }();
  return *run;
}

// A connection to the helper. It can be used in a signal handler.
class Channel {
 public:
  Channel() : saved_errno_(errno) {
    // A thread cancelled in here would unwind through the program's C frames.
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
    const std::optional<SocketAddress>& helper = ThisRun().helper;
    if (!helper) return;
    socket_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    is_open_ = socket_ >= 0 && connect(socket_, helper->get(), helper->size) == 0 &&
               PeerOfSameUser(socket_).has_value();
  }

  ~Channel() {
    if (socket_ >= 0) close(socket_);
    pthread_setcancelstate(cancel_state_, nullptr);
    errno = saved_errno_;
  }

  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  bool is_open() const { return is_open_; }
  int get() const { return socket_; }

 private:
  int saved_errno_;
  int cancel_state_ = PTHREAD_CANCEL_ENABLE;
  int socket_ = -1;
  bool is_open_ = false;
};

time_t Now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec;
}

// Until when a helper that fell silent is left alone.
constinit std::atomic<time_t> resting_until = 0;

std::optional<Reply> Exchange(const Request& request) {
  if (Now() < resting_until) return std::nullopt;
  const Channel channel;
  if (!channel.is_open()) return std::nullopt;
  const time_t start = Now();
  if (SendFrame(channel.get(), Encode(request), kPatienceMs)) {
    while (const std::optional<std::string> frame = ReceiveFrame(channel.get(), kPatienceMs)) {
      std::optional<Reply> reply = DecodeReply(*frame);
      if (!reply || reply->kind != Reply::Kind::kWorking) return reply;
    }
  }
  if (Now() - start >= kPatienceMs / 1000) resting_until = Now() + kRestSeconds;
  return std::nullopt;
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

// The helper stays for as long as a process that it has heard from does.
void Announce() { const Channel channel; }

// Waits until the summary is out, so that it does not come after the shell's prompt, or die with
// the container.
void FinishRun() {
  if (ThisRun().summary_process != getpid()) return;
  const Channel channel;
  if (!channel.is_open() || !SendFrame(channel.get(), ThisRun().finish_frame, kPatienceMs)) return;
  pollfd answered{channel.get(), POLLIN, 0};
  poll(&answered, 1, kPatienceMs);
}

void (*real_exit)(int) = nullptr;

__attribute__((constructor)) void OnLoad() {
  real_exit = reinterpret_cast<void (*)(int)>(RealDlsym(RTLD_NEXT, "_exit"));
  ShimLock::GuardForks();
  pthread_atfork(nullptr, nullptr, Announce);
  Announce();
}

__attribute__((destructor)) void OnExit() {
  // exit() flushes later, and the summary is to be the last line.
  if (ThisRun().summary_process == getpid()) fflush_unlocked(stdout);
  FinishRun();
}

}  // namespace

Reply AskHelper(Request request, const Library& library) {
  std::string obstacle;
  std::string directory(PATH_MAX, '\0');
  if (const std::string_view variable = CompilerVariable(); !variable.empty()) {
    obstacle = std::string(variable) + " is set";
  } else if (!library.IsOnDisk()) {
    obstacle = "library replaced since it was loaded";
  } else if (getcwd(directory.data(), directory.size()) == nullptr) {
    obstacle = "no working directory";
  }
  if (!obstacle.empty()) {
    ReportPassed(obstacle);
    return {};
  }
  request.library = library.path();
  request.file_system = FileSystemView();
  request.working_directory = directory.substr(0, directory.find('\0'));
  return Exchange(request).value_or(Reply());
}

void WakeHelper() {
  static constinit std::atomic<bool> is_awake = false;
  if (is_awake.exchange(true)) return;
  const Channel channel;
  if (channel.is_open()) SendFrame(channel.get(), Encode(Request{.kind = Request::Kind::kWake}), 0);
}

void ReportPassed(std::string_view reason) {
  if (ThisRun().summary_process == 0) return;
  Exchange({.kind = Request::Kind::kPassed, .text = std::string(reason)});
}

bool IsSameCode(const std::string& name, const std::string& served, const std::string& real) {
  const std::optional<Reply> reply = Exchange(
      {.kind = Request::Kind::kCompare, .name = name, .items = {{.data = served}, {.data = real}}});
  return reply && reply->kind == Reply::Kind::kServed;
}

}  // namespace cubind::dropin

// Shells end through _exit, which runs no destructor.
extern "C" __attribute__((visibility("default"))) void _exit(int status) {
  if (cubind::dropin::real_exit != nullptr) {
    cubind::dropin::FinishRun();
    cubind::dropin::real_exit(status);
  }
  while (true) syscall(SYS_exit_group, status);
}
