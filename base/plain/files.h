#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "base/plain/strings.h"

// Files, for all of cubind. The shim has this too, so it calls nothing that glibc 2.17 lacks.
namespace cubind {

// Owns a file descriptor.
class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  // Leaves errno as it is.
  ~UniqueFd();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// As stat.
std::optional<struct stat> StatusOfPath(const char* path);

// What changes when a file is edited or replaced.
struct FileStamp {
  static FileStamp Of(const struct stat& info);
  static std::optional<FileStamp> OfPath(const std::string& path);

  bool operator==(const FileStamp&) const = default;

  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t modified_ns = 0;
  int64_t changed_ns = 0;
};

inline constexpr uint64_t kAnySize = std::numeric_limits<uint64_t>::max();

// Reads a whole file or pipe. Otherwise errno says why not: EFBIG for more than `max_size` bytes.
std::optional<std::string> ReadWholeFile(const std::string& path, uint64_t max_size = kAnySize);
// The same, but it leaves a pipe or device alone, which could be read only once, or never.
std::optional<std::string> ReadRegularFile(const std::string& path, uint64_t max_size = kAnySize);

// Returns false, with errno set, unless all of `data` was written. It waits for room.
bool WriteAll(int fd, AnyText data);

// Empty if it has been deleted.
std::string CurrentFolder();

// Equal in two processes when a path means the same file to both.
std::string FileSystemView();

}  // namespace cubind
