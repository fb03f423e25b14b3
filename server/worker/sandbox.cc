#include "server/worker/sandbox.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

#include "base/os/file.h"

namespace cubind::worker {
namespace {

// clang-format off
constexpr int kAllowedCalls[] = {
    // Descriptors.
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_lseek, SYS_fstat,
    SYS_close, SYS_dup, SYS_dup2, SYS_fcntl, SYS_ftruncate, SYS_memfd_create, SYS_poll,
    SYS_recvmsg, SYS_sendmsg,
    // Memory.
    SYS_brk, SYS_mmap, SYS_mremap, SYS_mprotect, SYS_munmap, SYS_madvise,
    // Threads and signals.
    SYS_futex, SYS_set_robust_list, SYS_rseq, SYS_sched_yield, SYS_sched_getaffinity,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_restart_syscall,
    SYS_exit, SYS_exit_group,
    // Facts about itself and the clock.
    SYS_getpid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getrusage,
    SYS_getrlimit, SYS_setrlimit, SYS_getrandom, SYS_sysinfo, SYS_uname, SYS_times, SYS_time,
    SYS_gettimeofday, SYS_clock_gettime, SYS_clock_getres, SYS_nanosleep, SYS_clock_nanosleep,
#ifdef __SANITIZE_ADDRESS__
    // The sanitizers test whether memory can be read by writing it to a pipe.
    SYS_pipe, SYS_pipe2,
#endif
};
// clang-format on

scmp_arg_cmp HasFlag(unsigned argument, uint64_t flag) {
  return {argument, SCMP_CMP_MASKED_EQ, flag, flag};
}

scmp_arg_cmp Equals(unsigned argument, uint64_t value) { return {argument, SCMP_CMP_EQ, value, 0}; }

}  // namespace

bool EnterLandlock() {
  // The rights that every version of Landlock knows, none of which is then granted anywhere.
  const uint64_t handled = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1;
  const UniqueFd rules(
      static_cast<int>(syscall(__NR_landlock_create_ruleset, &handled, sizeof handled, 0)));
  return rules.valid() && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         syscall(__NR_landlock_restrict_self, rules.get(), 0) == 0;
}

bool EnterSeccomp() {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(
      seccomp_init(SCMP_ACT_ERRNO(EPERM)), seccomp_release);
  bool ok = filter != nullptr;
  const auto allow_if = [&](int call, const scmp_arg_cmp& condition) {
    ok = ok && seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, 1, &condition) == 0;
  };
  for (const int call : kAllowedCalls) {
    ok = ok && seccomp_rule_add(filter.get(), SCMP_ACT_ALLOW, call, 0) == 0;
  }
  allow_if(SYS_clone, HasFlag(0, CLONE_THREAD));
  allow_if(SYS_newfstatat, HasFlag(3, AT_EMPTY_PATH));
  allow_if(SYS_prlimit64, Equals(0, 0));
  allow_if(SYS_tgkill, Equals(0, getpid()));
  // A filter cannot see clone3's flags. On this error libc uses clone.
  ok = ok && seccomp_rule_add(filter.get(), SCMP_ACT_ERRNO(ENOSYS), SYS_clone3, 0) == 0;
  return ok && seccomp_load(filter.get()) == 0;
}

}  // namespace cubind::worker
