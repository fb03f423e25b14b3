#include "base/os/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "base/status.h"

namespace cubind {
namespace {

int64_t Nanoseconds(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

absl::Status CannotWrite(const std::string& path) {
  return ErrnoStatus(absl::StatusCode::kInvalidArgument, absl::StrCat("cannot write ", path));
}

}  // namespace

UniqueFd::~UniqueFd() {
  if (fd_ >= 0) close(fd_);
}

FileStamp FileStamp::Of(const struct stat& info) {
  return {info.st_dev, info.st_ino, static_cast<uint64_t>(info.st_size), Nanoseconds(info.st_mtim),
          Nanoseconds(info.st_ctim)};
}

std::optional<FileStamp> FileStamp::OfPath(const std::string& path) {
  struct stat info {};
  if (stat(path.c_str(), &info) != 0) return std::nullopt;
  return Of(info);
}

absl::StatusOr<std::string> ReadFile(const std::string& path, uint64_t max_size) {
  const auto failure = [&] {
    return ErrnoStatus(
        errno == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kInvalidArgument,
        absl::StrCat("cannot read ", path));
  };
  const auto too_large = [&] {
    return absl::OutOfRangeError(absl::StrCat(path, " has more than ", max_size, " bytes"));
  };
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  struct stat info {};
  if (!fd.valid() || fstat(fd.get(), &info) != 0) return failure();
  if (static_cast<uint64_t>(info.st_size) > max_size) return too_large();

  // One spare byte lets the read that meets the end fit without growing.
  std::string data(info.st_size + 1, '\0');
  size_t size = 0;
  while (true) {
    if (size == data.size())
      data.resize(size + 1 + std::min<uint64_t>(size + 4096, max_size - size));
    const ssize_t count = read(fd.get(), data.data() + size, data.size() - size);
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return failure();
    size += count;
    if (size > max_size) return too_large();
  }
  data.resize(size);
  return data;
}

bool WriteAll(int fd, absl::string_view data) {
  while (!data.empty()) {
    const ssize_t count = write(fd, data.data(), data.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return false;
    data.remove_prefix(count);
  }
  return true;
}

absl::Status WriteFile(const std::string& path, absl::string_view data) {
  struct stat info {};
  if (stat(path.c_str(), &info) == 0 && !S_ISREG(info.st_mode)) {
    const UniqueFd fd(open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
    return fd.valid() && WriteAll(fd.get(), data) ? absl::OkStatus() : CannotWrite(path);
  }
  const std::string target = RealPath(path).value_or(path);
  // Not a process id, which writers in other containers or on other machines have too.
  std::random_device random;
  const std::string temporary =
      absl::StrCat(FolderOf(target), ".cubind-", absl::Hex(random()), absl::Hex(random()), ".tmp");
  const UniqueFd fd(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!fd.valid()) return CannotWrite(path);
  if (WriteAll(fd.get(), data) && rename(temporary.c_str(), target.c_str()) == 0) {
    return absl::OkStatus();
  }
  absl::Status status = CannotWrite(path);
  unlink(temporary.c_str());
  return status;
}

absl::Status MakePrivateFolder(const std::string& path) {
  std::error_code ignored;  // mkdir reports what matters.
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  if (mkdir(path.c_str(), 0700) == 0) {
    // A umask can take even the owner's rights. Adding keeps an inherited group bit.
    std::filesystem::permissions(path, std::filesystem::perms::owner_all,
                                 std::filesystem::perm_options::add, ignored);
    return absl::OkStatus();
  }
  if (errno == EEXIST && std::filesystem::is_directory(path, ignored)) return absl::OkStatus();
  return ErrnoStatus(absl::StatusCode::kUnavailable, absl::StrCat("cannot make the folder ", path));
}

std::optional<std::string> RealPath(const std::string& path) {
  char resolved[PATH_MAX];
  if (realpath(path.c_str(), resolved) == nullptr) return std::nullopt;
  return resolved;
}

std::string PathOfDescriptor(int fd) { return absl::StrCat("/proc/self/fd/", fd); }

absl::string_view FolderOf(absl::string_view path) { return path.substr(0, path.rfind('/') + 1); }

absl::string_view FileNameOf(absl::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace cubind
