#include "cache/folder/folder_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "base/os/file.h"
#include "base/status.h"

namespace cubind {
namespace {

// A later format takes another name, so that hosts of both can share one folder.
constexpr char kSubfolder[] = "/shared-1";
constexpr char kUnfinished = 't';

int ShardOf(const FolderFiles::Name& name) { return static_cast<uint8_t>(name.key.view()[0]); }

std::string FileName(const FolderFiles::Name& name) { return name.kind + name.key.Hex(); }

}  // namespace

absl::StatusOr<std::string> FolderFiles::Read(const Name& name, uint64_t max_size,
                                              bool touch) const {
  // NFS remembers that a name was missing until its folder is opened again.
  const UniqueFd shard(open(ShardPath(ShardOf(name)).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const UniqueFd file(shard.valid() ? openat(shard.get(), FileName(name).c_str(),
                                             O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)
                                    : -1);
  const auto failure = [&] {
    return errno == ENOENT || errno == ESTALE ? absl::NotFoundError("") : Failure("read");
  };
  struct stat info {};
  if (!file.valid() && errno == ELOOP) return absl::DataLossError("it is a link");
  if (!file.valid() || fstat(file.get(), &info) != 0) return failure();
  if (!S_ISREG(info.st_mode) || static_cast<uint64_t>(info.st_size) > max_size) {
    return absl::DataLossError("it is not a file that cubind wrote");
  }
  std::string data(info.st_size, '\0');
  size_t size = 0;
  while (size < data.size()) {
    const ssize_t count = read(file.get(), data.data() + size, data.size() - size);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return failure();
    if (count > 0) size += count;
  }
  data.resize(size);
  if (touch) futimens(file.get(), nullptr);
  return data;
}

// It is not synced: a file that a power cut leaves short fails its check, and is written again.
absl::Status FolderFiles::Replace(const Name& name, absl::string_view data) const {
  std::random_device random;
  std::string key = Digest::Of(absl::StrCat(random(), "-", random(), "-", random())).bytes();
  key[0] = name.key.view()[0];
  const Name unfinished{kUnfinished, Digest::FromBytes(key).value_or(Digest())};
  CUBIND_RETURN_IF_ERROR(Create(unfinished, data));
  absl::Status status = Rename(unfinished, name);
  if (!status.ok()) Remove(unfinished).IgnoreError();
  return status;
}

absl::Status FolderFiles::Create(const Name& name, absl::string_view data) const {
  CUBIND_ASSIGN_OR_RETURN(const mode_t mode, MakeShard(name));
  const std::string path = PathOf(name);
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (file < 0) return errno == EEXIST ? absl::AlreadyExistsError("") : Failure("write to");
  fchmod(file, mode);
  absl::Status status = WriteAll(file, data) ? absl::OkStatus() : Failure("write to");
  // A network file system may tell of a full disk only here.
  if (close(file) != 0) status.Update(Failure("write to"));
  if (!status.ok()) unlink(path.c_str());
  return status;
}

absl::Status FolderFiles::Rename(const Name& from, const Name& to) const {
  if (rename(PathOf(from).c_str(), PathOf(to).c_str()) == 0) return absl::OkStatus();
  return Failure("write to");
}

absl::Status FolderFiles::Remove(const Name& name) const {
  if (unlink(PathOf(name).c_str()) == 0 || errno == ENOENT) return absl::OkStatus();
  return Failure("remove from");
}

void FolderFiles::Touch(const Name& name) const {
  utimensat(AT_FDCWD, PathOf(name).c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

absl::StatusOr<std::vector<FolderFiles::Listed>> FolderFiles::List(int shard) const {
  std::vector<Listed> files;
  const int fd = open(ShardPath(shard).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
  if (fd < 0 && errno == ENOENT) return files;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(fdopendir(fd), closedir);
  if (!folder) return Failure("list");
  while (const dirent* file = readdir(folder.get())) {
    const absl::string_view hex = file->d_name + 1;
    struct stat info {};
    if (hex.size() != 2 * Digest::kSize || !std::ranges::all_of(hex, absl::ascii_isxdigit) ||
        fstatat(fd, file->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0) {
      continue;
    }
    const FileStamp stamp = FileStamp::Of(info);
    const Digest key = Digest::FromBytes(absl::HexStringToBytes(hex)).value_or(Digest());
    files.push_back({{file->d_name[0], key}, stamp.size, stamp.modified_ns});
  }
  return files;
}

std::string FolderFiles::ShardPath(int shard) const {
  return absl::StrFormat("%s%s/%02x", root_, kSubfolder, shard);
}

std::string FolderFiles::PathOf(const Name& name) const {
  return absl::StrCat(ShardPath(ShardOf(name)), "/", FileName(name));
}

absl::StatusOr<mode_t> FolderFiles::MakeShard(const Name& name) const {
  const std::string shard = ShardPath(ShardOf(name));
  struct stat info {};
  if (stat(shard.c_str(), &info) == 0) return info.st_mode & 0666;
  if (stat(root_.c_str(), &info) != 0) {
    CUBIND_RETURN_IF_ERROR(MakePrivateFolder(root_));
    if (stat(root_.c_str(), &info) != 0) return Failure("look at");
  }
  // Without the sticky bit, under which no other user could evict.
  const mode_t mode = info.st_mode & (S_ISGID | 0777);
  for (const std::string& folder : {root_ + kSubfolder, shard}) {
    if (mkdir(folder.c_str(), mode) == 0) {
      chmod(folder.c_str(), mode);
    } else if (errno != EEXIST) {
      return Failure("write to");
    }
  }
  return mode & 0666;
}

absl::Status FolderFiles::Failure(absl::string_view action) const {
  const bool is_closed = errno == EACCES || errno == EROFS || errno == EPERM;
  return ErrnoStatus(
      is_closed ? absl::StatusCode::kPermissionDenied : absl::StatusCode::kUnavailable,
      absl::StrCat("cannot ", action, " the shared folder ", root_));
}

}  // namespace cubind
