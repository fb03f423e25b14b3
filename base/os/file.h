#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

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
  ~UniqueFd();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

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

// Reads a whole file or pipe. Fails with OUT_OF_RANGE if it has more than `max_size` bytes.
absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     uint64_t max_size = std::numeric_limits<uint64_t>::max());

// Returns false, with errno set, unless all of `data` was written.
bool WriteAll(int fd, absl::string_view data);

// Replaces the file in one step, so that no reader sees a part of it. A device or pipe is
// written to directly.
absl::Status WriteFile(const std::string& path, absl::string_view data);

// Makes the folder and its parents. What it makes last is private to this user.
absl::Status MakePrivateFolder(const std::string& path);

// The path with symlinks and ".." resolved, or nothing if it does not exist.
std::optional<std::string> RealPath(const std::string& path);

// A path to what this process holds open as `fd`, whatever became of its own name.
std::string PathOfDescriptor(int fd);

// Everything up to and including the last '/', or "" if there is none.
absl::string_view FolderOf(absl::string_view path);
absl::string_view FileNameOf(absl::string_view path);

}  // namespace cubind
