#include "server/daemon/detach.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/hard_limits.h"

namespace cubind {

void Detach() {
  if (fork() > 0) _exit(0);
  LiftLimits();
}

void ReleaseStarter() {
  const UniqueFd nothing(open("/dev/null", O_WRONLY | O_CLOEXEC));
  dup2(nothing.get(), STDERR_FILENO);
  // Only now, because its variables may hold relative paths.
  [[maybe_unused]] const int ignored = chdir("/");
}

}  // namespace cubind
