#include "client/guest/runner/observer.h"

#include <elf.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <utility>

#include "base/plain/frame_socket.h"
#include "base/processor/processor.h"
#include "client/guest/runner/child.h"

namespace cubind::runner {
namespace {

// Of <linux/seccomp.h>, where the build's may be older than the kernel.
struct Notification {
  uint64_t id = 0;
  uint32_t thread = 0;
  uint32_t flags = 0;
  seccomp_data call{};
};
struct Continuation {
  uint64_t id = 0;
  int64_t value = 0;
  int32_t error = 0;
  uint32_t flags = 1;  // SECCOMP_USER_NOTIF_FLAG_CONTINUE
};
constexpr uint32_t kNotify = 0x7fc00000;
constexpr unsigned kNewListener = 1U << 3;
constexpr auto kReceive = _IOWR('!', 0, Notification);
constexpr auto kSend = _IOWR('!', 1, Continuation);
constexpr auto kSetFlags = _IOW('!', 4, uint64_t);
constexpr uint64_t kWakeOnSameCore = 1;

// What the kernel has in a call's result while it decides whether a signal ends the call.
constexpr int64_t kRestartIfAllowed = -512;
constexpr int64_t kRestartAlways = -513;

int InstallFilter(uint32_t action, unsigned flags) {
  std::vector<sock_filter> filter = Trace::Filter(action);
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return -1;
  return static_cast<int>(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program));
}

// Sends the child's listener to its parent, or why there is none.
bool SendListener(int socket) {
  const UniqueFd listener(InstallFilter(kNotify, kNewListener));
  int error = listener.valid() ? 0 : errno;
  iovec part{&error, sizeof error};
  return SendWithDescriptor(socket, {&part, 1}, listener.get()) > 0 && listener.valid();
}

bool BeTraced() { return ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0 && raise(SIGSTOP) == 0; }

void AddCallOf(pid_t thread, bool may_be_its_end, Trace& trace) {
  processor::Registers registers;
  iovec data{&registers, sizeof registers};
  if (ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &data) != 0) return;
  const bool is_native = data.iov_len == sizeof registers;
  if (may_be_its_end && is_native && registers.result() != -ENOSYS) return;
  trace.Add(thread, is_native ? registers.Call() : seccomp_data());
}

// A signal can interrupt a call that waits for the listener, and no program expects EINTR of stat.
void KeepCallGoing(pid_t thread) {
  processor::Registers registers;
  iovec data{&registers, sizeof registers};
  if (ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &data) == 0 &&
      data.iov_len == sizeof registers && registers.result() == kRestartIfAllowed &&
      Trace::Wants(registers.Call().nr)) {
    registers.set_result(kRestartAlways);
    ptrace(PTRACE_SETREGSET, thread, NT_PRSTATUS, &data);
  }
}

}  // namespace

std::optional<int> Observer::Run(const std::function<void()>& become_tool, Trace& trace) {
  // What the tool leaves behind becomes a child, and so can be waited for.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  for (const Way way : {Way::kListener, Way::kFilteredPtrace, Way::kPtrace}) {
    // A call that another listener takes would never come to a filter of ours.
    if (way == Way::kFilteredPtrace && has_other_listener_) continue;
    way_ = way;
    Start(become_tool);
    while (tool_ > 0 && !status_ && Attend(&trace)) {
    }
    ForgetChild();
    if (trace.has_steps() || Interruption() != 0) return status_;
    listener_ = {};
    child_events_ = {};
  }
  return std::nullopt;
}

void Observer::Start(const std::function<void()>& become_tool) {
  status_.reset();
  has_options_ = false;
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return;
  sigset_t child_signal;
  sigset_t before;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  sigprocmask(SIG_BLOCK, &child_signal, &before);
  tool_ = StartChild([&] {
    sigprocmask(SIG_SETMASK, &before, nullptr);
    if (way_ == Way::kListener) {
      if (!SendListener(ends[1])) return;
      BeTraced();  // For KeepCallGoing alone, so the tool runs even where this is forbidden.
    } else if (!BeTraced() ||
               (way_ == Way::kFilteredPtrace && InstallFilter(SECCOMP_RET_TRACE, 0) != 0)) {
      return;
    }
    become_tool();
  });
  close(ends[1]);
  if (way_ == Way::kListener) {
    int error = 0;
    ReceiveWithDescriptor(ends[0], {&error, sizeof error}, listener_);
    has_other_listener_ = error == EBUSY;
  }
  close(ends[0]);
  if (!listener_.valid()) {
    sigprocmask(SIG_SETMASK, &before, nullptr);
    return;
  }
  ioctl(listener_.get(), kSetFlags, kWakeOnSameCore);
  child_events_ = UniqueFd(signalfd(-1, &child_signal, SFD_CLOEXEC | SFD_NONBLOCK));
}

bool Observer::Attend(Trace* trace) {
  if (!listener_.valid()) return Reap(0, trace) >= 0;
  pollfd events[] = {{listener_.get(), POLLIN, 0}, {child_events_.get(), POLLIN, 0}};
  if (poll(events, std::size(events), -1) < 0) return errno == EINTR;
  if ((events[0].revents & POLLIN) != 0) {
    Answer(trace);
  } else if (events[0].revents != 0) {
    listener_ = {};  // No process has the filter any more.
  }
  if (events[1].revents == 0) return true;
  signalfd_siginfo unused{};
  if (read(child_events_.get(), &unused, sizeof unused) < 0 && errno != EAGAIN) return false;
  return ReapAll(trace);
}

void Observer::Answer(Trace* trace) const {
  Notification asked;
  if (ioctl(listener_.get(), kReceive, &asked) != 0) return;
  if (trace != nullptr) trace->Add(static_cast<pid_t>(asked.thread), asked.call);
  Continuation answer{.id = asked.id};
  while (ioctl(listener_.get(), kSend, &answer) != 0 && errno != ENOENT) {
    if (errno == EINTR) continue;
    // Before Linux 5.5 a listener cannot let a call go on, not even the tool's own execve.
    kill(static_cast<pid_t>(asked.thread), SIGKILL);
    if (trace != nullptr) trace->ForgetSteps();
    return;
  }
}

pid_t Observer::Reap(int flags, Trace* trace) {
  int status = 0;
  const pid_t thread = waitpid(-1, &status, __WALL | flags);
  if (thread <= 0) return thread < 0 && errno == EINTR ? 0 : thread;
  if (!WIFSTOPPED(status)) {
    if (thread == tool_) status_ = status;
    if (trace != nullptr) trace->NoteEndOfProcess();
    return thread;
  }
  constexpr intptr_t kOptions = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                                PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACESECCOMP;
  if (!std::exchange(has_options_, true) &&
      ptrace(PTRACE_SETOPTIONS, tool_, nullptr, kOptions) != 0) {
    kill(tool_, SIGKILL);
  }
  const int signal = WSTOPSIG(status);
  const int event = status >> 16;
  const bool is_call = signal == (SIGTRAP | 0x80) || event == PTRACE_EVENT_SECCOMP;
  if (is_call && trace != nullptr) AddCallOf(thread, event == 0, *trace);
  // Each new process starts with a SIGSTOP.
  const intptr_t delivered = is_call || event != 0 || signal == SIGSTOP ? 0 : signal;
  if (delivered != 0 && way_ == Way::kListener) KeepCallGoing(thread);
  ptrace(way_ == Way::kPtrace ? PTRACE_SYSCALL : PTRACE_CONT, thread, nullptr, delivered);
  return thread;
}

bool Observer::ReapAll(Trace* trace) {
  pid_t thread = 0;
  while ((thread = Reap(WNOHANG, trace)) > 0) {
  }
  return thread == 0;
}

bool Observer::HasProcessesLeft() { return ReapAll(nullptr); }

std::vector<int> Observer::Descriptors() const { return {listener_.get(), child_events_.get()}; }

void Observer::AttendThoseLeft() {
  // Without a filter they need nobody.
  while (way_ != Way::kPtrace && Attend(nullptr)) {
  }
}

}  // namespace cubind::runner
