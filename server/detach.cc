#include "server/detach.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <cstring>

#include "base/file.h"

namespace cubind {

void Detach() {
  if (fork() > 0) _exit(0);
  // A rank that is pinned to one core must not pin everyone's compiles to it.
  cpu_set_t all;
  std::memset(&all, 0xff, sizeof all);
  sched_setaffinity(0, sizeof all, &all);
}

void ReleaseStarter() {
  const UniqueFd nothing(open("/dev/null", O_WRONLY | O_CLOEXEC));
  dup2(nothing.get(), STDERR_FILENO);
  // Only now, because its variables may hold relative paths.
  [[maybe_unused]] const int ignored = chdir("/");
}

}  // namespace cubind
