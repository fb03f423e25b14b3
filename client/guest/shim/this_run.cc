// All that the shim does in a process that never compiles. Without --summary it makes no system
// call. With it, it makes the loader's own and getpid, and after main only getpid, in the first
// process alone.

#include "client/guest/shim/this_run.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "client/guest/shim/loader.h"
#include "client/guest/shim/other_compilers.h"
#include "client/guest/shim/shim_lock.h"
#include "client/wire/summary_gate.h"

namespace cubind::shim {
namespace {

constexpr int kSummaryPatienceSeconds = 4;

// Closed only in the process that is to wait for the summary, so that the line does not come after
// the shell's prompt, or die with the container.
constinit SummaryGate gate;

__attribute__((constructor)) void OnLoad() {
  ShimLock::GuardForks();
  const pid_t summary_process = ThisRun::Get().summary_process;
  const char* run = std::getenv(kSocketVariable);
  if (summary_process == 0 || run == nullptr || summary_process != getpid()) return;
  const int saved_errno = errno;
  gate = SummaryGate::Map(run);
  errno = saved_errno;
  pthread_atfork(nullptr, nullptr, [] { gate = {}; });
}

// A child of vfork or of a bare clone still has the gate.
bool AwaitsSummary() { return gate.is_closed() && ThisRun::Get().summary_process == getpid(); }

__attribute__((destructor)) void OnExit() {
  if (ThisRun::Get().summary_process != 0) ReportOtherCompilers();
  if (!AwaitsSummary()) return;
  fflush_unlocked(stdout);  // exit() flushes later, and the summary is to be the last line.
  gate.Await(kSummaryPatienceSeconds);
}

}  // namespace

const ThisRun& ThisRun::Get() {
  // The first call comes from a constructor, the shim's or that of a library which compiles.
  static constinit ThisRun run;
  static constinit bool is_read = false;
  if (!is_read) {
    if (const char* name = std::getenv(kSocketVariable)) run.agent.emplace(name);
    if (const char* id = std::getenv(kSummaryVariable)) {
      std::from_chars(id, id + std::strlen(id), run.summary_process);
    }
    is_read = true;
  }
  return run;
}

}  // namespace cubind::shim

// Shells end through _exit, which runs no destructor.
extern "C" __attribute__((visibility("default"))) void _exit(int status) {
  namespace shim = cubind::shim;
  if (shim::AwaitsSummary()) shim::gate.Await(shim::kSummaryPatienceSeconds);
  if (void* next = shim::FindAfterShim("_exit")) reinterpret_cast<void (*)(int)>(next)(status);
  while (true) syscall(SYS_exit_group, status);
}
