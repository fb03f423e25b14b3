#include "cache/folder/folder_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <optional>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "base/os/mount_guard.h"
#include "base/os/writers.h"
#include "base/status.h"

namespace cubind {
namespace {

// A later format takes another name, so that hosts of both can share one folder.
constexpr char kSubfolder[] = "/shared-1";
constexpr char kUnfinished = 't';
constexpr char kTrial = 'u';
// Of one read or write, so that a slow mount is told from one that hangs.
constexpr size_t kStep = size_t{1} << 20;

int ShardOf(const FolderFiles::Name& name) { return static_cast<uint8_t>(name.key.view()[0]); }

std::string FileName(const FolderFiles::Name& name) { return name.kind + name.key.Hex(); }

UniqueFd OpenFolder(const std::string& path) {
  return UniqueFd(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

// NFS remembers that a name was missing until its folder is opened again. So this opens those
// above, up to `levels` of them, before it believes that a folder is missing.
UniqueFd OpenAfresh(const std::string& path, int levels) {
  UniqueFd folder = OpenFolder(path);
  if (folder.valid() || errno != ENOENT || levels == 0) return folder;
  const UniqueFd above = OpenAfresh(path.substr(0, path.rfind('/')), levels - 1);
  if (above.valid()) return OpenFolder(path);
  errno = ENOENT;
  return folder;
}

bool IsLikeTmp(const struct stat& folder) {
  return (folder.st_mode & S_ISVTX) != 0 && (folder.st_mode & S_IWOTH) != 0;
}

bool IsRefusal(int error) {
  return error == EPERM || error == EACCES || error == ENOSYS || error == EOPNOTSUPP ||
         error == EXDEV || error == EINVAL;
}

}  // namespace

absl::Status FolderFiles::CheckTrust(const Name& name) const {
  if (terms_.is_signed) return absl::OkStatus();
  // A private one may lie on a volume that is open to all, and any may lie in a folder like /tmp.
  struct stat info {};
  const bool is_host = terms_.is_private || (stat(root_.c_str(), &info) == 0 && IsLikeTmp(info));
  const absl::Status writers = CheckWriters(PathOf(name), is_host ? root_ + kSubfolder : root_);
  if (writers.ok()) return writers;
  return absl::FailedPreconditionError(
      absl::StrCat("the shared folder ", root_, " is not used, since ", writers.message(),
                   ", or sign it with CUBIND_SHARED_CACHE_SECRET_FILE"));
}

// The trial has fixed names, so that all the hosts of a folder that refuses leave one file behind.
absl::StatusOr<bool> FolderFiles::CanMoveFiles() const {
  if (*moving_ != Moving::kUntried) return *moving_ == Moving::kWorks;
  const Name from{kUnfinished, Digest()};
  const Name to{kTrial, Digest()};
  CUBIND_RETURN_IF_ERROR(CheckTrust(from));
  const absl::Status made = Create(from, "trial");
  if (!absl::IsAlreadyExists(made)) CUBIND_RETURN_IF_ERROR(made);
  // With ENOENT, another host has just done so.
  const bool works =
      (rename(PathOf(from).c_str(), PathOf(to).c_str()) == 0 && unlink(PathOf(to).c_str()) == 0) ||
      errno == ENOENT || errno == ESTALE;
  if (!works && !IsRefusal(errno)) return Failure("write to");
  *moving_ = works ? Moving::kWorks : Moving::kRefused;
  return works;
}

absl::StatusOr<std::string> FolderFiles::Read(const Name& name, uint64_t max_size,
                                              bool touch) const {
  const UniqueFd shard = OpenShard(ShardOf(name));
  const UniqueFd file(shard.valid() ? openat(shard.get(), FileName(name).c_str(),
                                             O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)
                                    : -1);
  const auto failure = [&] {
    const bool is_missing = errno == ENOENT || errno == ESTALE || errno == ENOTDIR;
    return is_missing ? absl::NotFoundError("") : Failure("read");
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
    const ssize_t count = read(file.get(), data.data() + size, std::min(data.size() - size, kStep));
    MountGuard::NoteProgress();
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
  CUBIND_ASSIGN_OR_RETURN(const bool can_move, CanMoveFiles());
  if (!can_move) return WriteInPlace(name, data);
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
  absl::Status status = WriteAndClose(file, data);
  if (!status.ok()) unlink(path.c_str());
  return status;
}

absl::Status FolderFiles::WriteAndClose(int file, absl::string_view data) const {
  absl::Status status;
  for (size_t done = 0; done < data.size() && status.ok(); done += kStep) {
    if (!WriteAll(file, data.substr(done, kStep))) status = Failure("write to");
    MountGuard::NoteProgress();
  }
  // A network file system may tell of a full disk only here.
  if (close(file) != 0) status.Update(Failure("write to"));
  return status;
}

absl::Status FolderFiles::WriteInPlace(const Name& name, absl::string_view data) const {
  absl::Status made = Create(name, data);
  if (!absl::IsAlreadyExists(made)) return made;
  if (const auto old = Read(name, data.size()); old.ok() && *old == data) return absl::OkStatus();
  const int file =
      open(PathOf(name).c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file >= 0) return WriteAndClose(file, data);
  return IsRefusal(errno) ? made : Failure("write to");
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
  if (fd < 0) return Failure("list");
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(fdopendir(fd), closedir);
  if (!folder) return Failure("list");
  while (const dirent* file = readdir(folder.get())) {
    MountGuard::NoteProgress();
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

UniqueFd FolderFiles::OpenShard(int shard) const {
  // The subfolder, the root, and the folder in which another host may have made that.
  return OpenAfresh(ShardPath(shard), 3);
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
  const std::string subfolder = root_ + kSubfolder;
  std::optional<mode_t> forced;
  if (terms_.is_private) {
    // One that a group already writes to is that group's. Any other is closed, with all it has.
    const bool exists = stat(subfolder.c_str(), &info) == 0;
    forced = exists && (info.st_mode & S_IWGRP) != 0 ? info.st_mode & (S_ISGID | 0777) : 0700;
    if (exists && (info.st_mode & 0777) != (*forced & 0777)) chmod(subfolder.c_str(), *forced);
  }
  if (stat(shard.c_str(), &info) == 0) return forced.value_or(info.st_mode) & 0666;
  if (stat(root_.c_str(), &info) != 0) {
    if (const absl::Status made = MakePrivateFolder(root_); !made.ok()) {
      return WithContext(made, "the shared cache is not used");
    }
    if (stat(root_.c_str(), &info) != 0) return Failure("look at");
  }
  // Nobody would take unsigned code from files that are as open as such a folder.
  if (!terms_.is_signed && IsLikeTmp(info)) info.st_mode &= ~(S_IWGRP | S_IWOTH);
  // Without the sticky bit, under which no other user could evict.
  const mode_t mode = forced.value_or(info.st_mode & (S_ISGID | 0777));
  for (const std::string& folder : {subfolder, shard}) {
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
