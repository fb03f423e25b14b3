#include "base/plain/file_times.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>

namespace cubind {
namespace {

// tmpfs, ramfs and hugetlbfs.
constexpr uint32_t kInMemory[] = {0x01021994, 0x858458f6, 0x958458f6};
// ext4, XFS, Btrfs, ZFS, F2FS, SquashFS and EROFS. Any other costs an open for each look.
constexpr uint32_t kLocal[] = {0xef53,     0x58465342, 0x9123683e, 0x2fc12fc1,
                               0xf2f52010, 0x73717368, 0xe0f5e1e2};
constexpr uint32_t kOverlay = 0x794c7630;
// FS_IOC_FIEMAP, whose header clashes with the C library's.
constexpr auto kMapExtents = _IOWR('f', 11, fiemap);

// OverlayFS has no pages of its own, and does not say what lies under it. It hands on a request
// for extents, which every disk's file system answers, and without flushing the disk as fsync does.
EditsShow ExposeEditsUnderOverlay(int fd, const struct statfs& upper) {
  fiemap request{.fm_length = FIEMAP_MAX_OFFSET, .fm_flags = FIEMAP_FLAG_SYNC};
  if (ioctl(fd, kMapExtents, &request) == 0) return EditsShow::kInStat;
  const bool may_be_tmpfs =
      errno == EOPNOTSUPP && upper.f_bsize == getpagesize() && upper.f_bfree == upper.f_bavail;
  // A file with whole seconds is still an image's: opening it to write would have copied it up.
  struct stat info {};
  if (may_be_tmpfs && (fstat(fd, &info) != 0 || info.st_ctim.tv_nsec != 0)) {
    return EditsShow::kNowhere;
  }
  fdatasync(fd);
  return EditsShow::kInStat;
}

}  // namespace

bool FreshStatus(int fd, struct stat& info) {
  // For its effect alone, since some sandboxes forbid it.
  struct statx ignored {};
  const int error =
      statx(fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &ignored) == 0 ? 0
                                                                                           : errno;
  return (error == 0 || error == EPERM || error == ENOSYS || error == EINVAL) &&
         fstat(fd, &info) == 0;
}

EditsShow ExposeEdits(int fd) {
  struct statfs system {};
  if (fstatfs(fd, &system) != 0) return EditsShow::kNowhere;
  const auto type = static_cast<uint32_t>(system.f_type);
  if (std::ranges::count(kInMemory, type) > 0) return EditsShow::kNowhere;
  if (type == kOverlay) return ExposeEditsUnderOverlay(fd, system);
  sync_file_range(fd, 0, 0,
                  SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER);
  return std::ranges::count(kLocal, type) > 0 ? EditsShow::kInStat : EditsShow::kInFreshStatus;
}

}  // namespace cubind
