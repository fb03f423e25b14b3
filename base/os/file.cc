#include "base/os/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "base/status.h"

namespace cubind {
namespace {

absl::Status CannotWrite(const std::string& path) {
  return ErrnoStatus(absl::StatusCode::kInvalidArgument, absl::StrCat("cannot write ", path));
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path, uint64_t max_size) {
  if (std::optional<std::string> data = ReadWholeFile(path, max_size)) return *std::move(data);
  if (errno == EFBIG) {
    return absl::OutOfRangeError(absl::StrCat(path, " has more than ", max_size, " bytes"));
  }
  return ErrnoStatus(
      errno == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kInvalidArgument,
      absl::StrCat("cannot read ", path));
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
