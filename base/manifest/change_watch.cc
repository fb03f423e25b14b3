#include "base/manifest/change_watch.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <csignal>

namespace cubind {
namespace {

constexpr uint32_t kTmpfs = 0x01021994;

// The kernel refuses a read lease on a file that anyone has open or mapped for writing, and on
// another user's. OverlayFS hides a mapping from it.
bool HasNoWriter(int fd) {
  struct statfs system {};
  // A writer that comes during the lease raises this signal, which unlike SIGIO is ignored.
  return fstatfs(fd, &system) == 0 && system.f_type == kTmpfs && fcntl(fd, F_SETSIG, SIGURG) == 0 &&
         fcntl(fd, F_SETLEASE, F_RDLCK) == 0 && fcntl(fd, F_SETLEASE, F_UNLCK) == 0;
}

}  // namespace

// A writer either still has the file, or has left an event as it let go. So the order matters.
std::optional<uint64_t> ChangeWatch::OfWriters(int fd) {
  const absl::MutexLock lock(&mutex_);
  LeaveParent();
  if (!writers_.valid()) writers_ = UniqueFd(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  const std::string path = PathOfDescriptor(fd);
  if (inotify_add_watch(writers_.get(), path.c_str(), IN_CLOSE_WRITE) < 0 || !HasNoWriter(fd)) {
    return std::nullopt;
  }
  char events[4096];
  while (read(writers_.get(), events, sizeof events) > 0) ++changes_;
  return changes_;
}

std::optional<uint64_t> ChangeWatch::OfMounts() {
  const absl::MutexLock lock(&mutex_);
  LeaveParent();
  if (!mounts_.valid()) mounts_ = UniqueFd(open("/proc/thread-self/mounts", O_RDONLY | O_CLOEXEC));
  if (!mounts_.valid()) return std::nullopt;
  pollfd change{mounts_.get(), POLLPRI, 0};
  if (poll(&change, 1, 0) != 0) ++changes_;
  return changes_;
}

void ChangeWatch::LeaveParent() {
  if (std::exchange(process_, getpid()) == getpid()) return;
  writers_ = UniqueFd();
  mounts_ = UniqueFd();
  ++changes_;
}

}  // namespace cubind
