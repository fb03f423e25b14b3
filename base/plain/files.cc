#include "base/plain/files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

namespace cubind {

UniqueFd::~UniqueFd() {
  const int error = errno;
  if (fd_ >= 0) close(fd_);
  errno = error;
}

// glibc exports stat only from 2.33 on.
std::optional<struct stat> StatusOfPath(const char* path) {
  struct stat info {};
  if (syscall(SYS_newfstatat, AT_FDCWD, path, &info, 0) != 0) return std::nullopt;
  return info;
}

FileStamp FileStamp::Of(const struct stat& info) {
  const auto nanoseconds = [](timespec time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; };
  return {info.st_dev, info.st_ino, static_cast<uint64_t>(info.st_size), nanoseconds(info.st_mtim),
          nanoseconds(info.st_ctim)};
}

std::optional<FileStamp> FileStamp::OfPath(const std::string& path) {
  const std::optional<struct stat> info = StatusOfPath(path.c_str());
  return info ? std::optional(Of(*info)) : std::nullopt;
}

std::optional<std::string> ReadWholeFile(const std::string& path, uint64_t max_size) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  struct stat info {};
  if (!fd.valid() || syscall(SYS_fstat, fd.get(), &info) != 0) return std::nullopt;
  std::string data;
  for (uint64_t size = 0; std::max<uint64_t>(size, info.st_size) <= max_size;) {
    if (size == data.size()) {
      // One spare byte lets the read that meets the end fit without growing.
      data.resize(1 + (size == 0 ? info.st_size : std::min(2 * size + 4096, max_size)));
    }
    const ssize_t count = read(fd.get(), data.data() + size, data.size() - size);
    if (count < 0 && errno != EINTR) return std::nullopt;
    if (count > 0) size += count;
    if (count != 0) continue;
    data.resize(size);
    return data;
  }
  errno = EFBIG;
  return std::nullopt;
}

std::optional<std::string> ReadRegularFile(const std::string& path, uint64_t max_size) {
  const std::optional<struct stat> info = StatusOfPath(path.c_str());
  return info && S_ISREG(info->st_mode) ? ReadWholeFile(path, max_size) : std::nullopt;
}

bool WriteAll(int fd, AnyText data) {
  while (!data.empty()) {
    const ssize_t count = write(fd, data.data(), data.size());
    pollfd room{fd, POLLOUT, 0};
    if (count < 0 && errno != EINTR && (errno != EAGAIN || poll(&room, 1, -1) < 0)) return false;
    if (count > 0) data.remove_prefix(count);
  }
  return true;
}

std::string CurrentFolder() {
  std::string path(PATH_MAX, '\0');
  path.resize(getcwd(path.data(), path.size()) == nullptr ? 0 : path.find('\0'));
  return path;
}

std::string FileSystemView() {
  std::string view;
  for (const char* path : {"/", "/proc/self/ns/mnt"}) {
    const FileStamp stamp = FileStamp::OfPath(path).value_or(FileStamp());
    view += std::to_string(stamp.device) + ':' + std::to_string(stamp.inode) + ' ';
  }
  return view;
}

}  // namespace cubind
