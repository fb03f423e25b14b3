#include "client/programs/runner/observer.h"

#include <elf.h>
#include <linux/audit.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <variant>

namespace cubind::programs {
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

constexpr int kNoTool = W_EXITCODE(kNotStarted, 0);

enum class Refusal : uint8_t { kNoListeners, kAnotherListener };

int InstallFilter(uint32_t action, unsigned flags) {
  std::vector<sock_filter> filter = Trace::Filter(action);
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return -1;
  return static_cast<int>(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program));
}

// Carries the child's listener to its parent, or why there is none.
struct ListenerMessage {
  ListenerMessage() = default;
  ListenerMessage(const ListenerMessage&) = delete;

  int error = 0;
  iovec data{&error, sizeof error};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{nullptr, 0, &data, 1, control, sizeof control, 0};
};

bool SendListener(int socket) {
  ListenerMessage message;
  const int listener = InstallFilter(kNotify, kNewListener);
  if (listener < 0) {
    message.error = errno;
    message.header.msg_controllen = 0;
  } else {
    cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
    *rights = {CMSG_LEN(sizeof listener), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), &listener, sizeof listener);
  }
  return sendmsg(socket, &message.header, MSG_NOSIGNAL) > 0 && listener >= 0 &&
         close(listener) == 0;
}

// Returns -1, with errno set, if the child has none.
int ReceiveListener(int socket) {
  ListenerMessage message;
  int listener = -1;
  if (recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC) > 0) {
    const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
    if (rights != nullptr) std::memcpy(&listener, CMSG_DATA(rights), sizeof listener);
  }
  errno = message.error;
  return listener;
}

bool HasEnded(pid_t child) {
  siginfo_t info{};
  return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

// Returns false if the kernel cannot let a call go on, as before Linux 5.5.
bool Listen(int listener, pid_t child, Trace& trace) {
  ioctl(listener, kSetFlags, kWakeOnSameCore);
  sigset_t ended;
  sigset_t waiting;
  sigemptyset(&ended);
  sigaddset(&ended, SIGCHLD);
  sigprocmask(SIG_BLOCK, &ended, &waiting);
  const sigset_t before = waiting;
  sigdelset(&waiting, SIGCHLD);
  std::signal(SIGCHLD, [](int) {});

  bool can_continue = true;
  for (bool is_over = HasEnded(child); !is_over && can_continue;) {
    pollfd event{listener, POLLIN, 0};
    if (ppoll(&event, 1, nullptr, &waiting) < 0 || (event.revents & POLLIN) == 0) {
      is_over = event.revents != 0 || HasEnded(child);
    } else if (Notification asked; ioctl(listener, kReceive, &asked) == 0) {
      trace.Add(static_cast<pid_t>(asked.thread), asked.call);
      Continuation answer{.id = asked.id};
      while (ioctl(listener, kSend, &answer) != 0 && errno != ENOENT && can_continue) {
        can_continue = errno == EINTR;
      }
    } else {
      can_continue = errno == EINTR || errno == ENOENT;
    }
  }
  sigprocmask(SIG_SETMASK, &before, nullptr);
  return can_continue;
}

std::variant<int, Refusal> RunWithListener(const ChildCommand& command, Trace& trace) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return Refusal::kNoListeners;
  const pid_t child = StartChild(command, [&] { return SendListener(ends[1]); });
  close(ends[1]);
  const int listener = ReceiveListener(ends[0]);
  const Refusal refusal = errno == EBUSY ? Refusal::kAnotherListener : Refusal::kNoListeners;
  close(ends[0]);
  const bool has_run = listener >= 0 && Listen(listener, child, trace);
  if (!has_run && child > 0) kill(child, SIGKILL);
  const int status = AwaitChild(child);
  if (listener >= 0) close(listener);
  if (has_run) return status;
  return refusal;
}

void AddCallOf(pid_t thread, bool may_be_its_end, Trace& trace) {
  user_regs_struct registers{};
  iovec data{&registers, sizeof registers};
  if (ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &data) != 0) return;
  const bool is_native = data.iov_len == sizeof registers;
  if (may_be_its_end && is_native && static_cast<int64_t>(registers.rax) != -ENOSYS) return;
  trace.Add(thread, {.nr = static_cast<int>(registers.orig_rax),
                     .arch = is_native ? AUDIT_ARCH_X86_64 : AUDIT_ARCH_I386,
                     .args = {registers.rdi, registers.rsi, registers.rdx, registers.r10,
                              registers.r8, registers.r9}});
}

int RunWithPtrace(const ChildCommand& command, Trace& trace, bool stops_at_every_call) {
  const pid_t child = StartChild(command, [&] {
    return ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0 && raise(SIGSTOP) == 0 &&
           (stops_at_every_call || InstallFilter(SECCOMP_RET_TRACE, 0) == 0);
  });
  constexpr intptr_t kOptions = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                                PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACESECCOMP |
                                PTRACE_O_EXITKILL;
  bool has_options = false;
  while (child > 0) {
    int status = 0;
    const pid_t thread = waitpid(-1, &status, __WALL);
    if (thread < 0 && errno != EINTR) break;
    if (thread == child && !WIFSTOPPED(status)) return status;
    if (thread < 0 || !WIFSTOPPED(status)) continue;
    if (!has_options && ptrace(PTRACE_SETOPTIONS, child, nullptr, kOptions) != 0) {
      kill(child, SIGKILL);
      AwaitChild(child);
      break;
    }
    has_options = true;
    const int signal = WSTOPSIG(status);
    const int event = status >> 16;
    const bool is_call = signal == (SIGTRAP | 0x80) || event == PTRACE_EVENT_SECCOMP;
    if (is_call) AddCallOf(thread, event == 0, trace);
    // Each new process starts with a SIGSTOP.
    const intptr_t delivered = is_call || event != 0 || signal == SIGSTOP ? 0 : signal;
    ptrace(stops_at_every_call ? PTRACE_SYSCALL : PTRACE_CONT, thread, nullptr, delivered);
  }
  return kNoTool;
}

}  // namespace

int RunObserved(const ChildCommand& command, Trace& trace) {
  const std::variant<int, Refusal> outcome = RunWithListener(command, trace);
  if (const int* status = std::get_if<int>(&outcome)) return *status;
  if (Interruption() != 0) return W_EXITCODE(0, Interruption());
  // A call that another listener takes would never come to a filter of ours.
  if (std::get<Refusal>(outcome) == Refusal::kNoListeners) {
    const int status = RunWithPtrace(command, trace, /*stops_at_every_call=*/false);
    if (status != kNoTool || Interruption() != 0) return status;
  }
  return RunWithPtrace(command, trace, /*stops_at_every_call=*/true);
}

}  // namespace cubind::programs
