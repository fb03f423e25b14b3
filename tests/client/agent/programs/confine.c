// confine HOW PROGRAM...: runs a program as a container's runtime might.
//   listener     under a seccomp listener, of which a process can have one
//   no-listener  where seccomp takes no flags, as in gVisor
//   no-seccomp   where seccomp and process_vm_readv are forbidden
//   blind        where ptrace is forbidden too

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF_EQUAL(value, skipped) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, skipped)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const int listens = strcmp(argv[1], "listener") == 0;
  const int is_blind = strcmp(argv[1], "blind") == 0;
  const int has_seccomp = !is_blind && strcmp(argv[1], "no-seccomp") != 0;
  const unsigned allow = SECCOMP_RET_ALLOW;
  const unsigned forbid = SECCOMP_RET_ERRNO | EPERM;
  struct sock_filter filter[] = {
      LOAD(nr),
      IF_EQUAL(SYS_ptrace, 1),
      RETURN(is_blind ? forbid : allow),
      IF_EQUAL(SYS_process_vm_readv, 1),
      RETURN(has_seccomp ? allow : forbid),
      IF_EQUAL(SYS_seccomp, 4),
      LOAD(args[1]),
      IF_EQUAL(0, 1),
      RETURN(has_seccomp ? allow : forbid),
      RETURN(listens ? allow : SECCOMP_RET_ERRNO | EINVAL),
      RETURN(allow),
  };
  const struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
  const unsigned flags = listens ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0;
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) < 0) {
    return 3;
  }
  // This process stays, to keep the listener open.
  if (fork() == 0) {
    execvp(argv[2], argv + 2);
    _exit(127);
  }
  int status = 0;
  wait(&status);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
