#include "base/manifest/file_observer.h"

#include <fcntl.h>

#include <cerrno>
#include <climits>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "base/limits.h"
#include "base/status.h"

namespace cubind {
namespace {

absl::Status CannotRead(const std::string& path, absl::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat("cannot read ", path, ": ", why));
}

// After any other error, such as a network file system's, the file may well be there.
bool MeansMissing(int error) {
  return error == ENOENT || error == ENOTDIR || error == EACCES || error == ELOOP ||
         error == ENAMETOOLONG;
}

// NFS goes on saying that a name is missing until it learns that the folder changed. A compiler's
// other calls could have told it, so it is asked. That is the nearest folder that it knows of.
void RefreshFolder(std::string folder) {
  struct statx ignored {};
  while (statx(AT_FDCWD, folder.c_str(), AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS,
               &ignored) != 0 &&
         errno == ENOENT && !folder.empty()) {
    folder.pop_back();
    folder.resize(FolderOf(folder).size());
  }
}

}  // namespace

FileState FileObserver::Observe(const std::string& path, bool read) {
  const absl::string_view folder = FolderOf(path);
  if (IsKnownMissing(folder)) return {};

  struct stat info {};
  bool exists = LinkStatus(path, info);
  if (!exists && errno == ENOENT && refreshed_folders_.emplace(folder).second) {
    RefreshFolder(std::string(folder));
    exists = LinkStatus(path, info);
  }
  const bool is_link = exists && S_ISLNK(info.st_mode);
  if (is_link) exists = stat(path.c_str(), &info) == 0;
  const int error = errno;
  if (own_paths_ && own_paths_->Contains(path, is_link)) {
    met_own_path_ = true;
    return Unreadable(path, CannotRead(path, "it is private to a process"));
  }
  if (!exists) {
    if (!MeansMissing(error)) {
      return Unreadable(path, CannotRead(path, std::generic_category().message(error)));
    }
    if (!folder.empty() && !is_folder_missing_.contains(folder)) {
      const std::string name(folder);
      is_folder_missing_[name] = stat(name.c_str(), &info) != 0 && MeansMissing(errno);
    }
    return {};
  }
  is_folder_missing_.try_emplace(folder, false);
  FileState state;
  state.identity =
      identities_.try_emplace({info.st_dev, info.st_ino}, identities_.size() + 1).first->second;
  if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode)) {
    return Unreadable(path, CannotRead(path, "it is not a regular file"), state.identity);
  }
  state.kind = S_ISDIR(info.st_mode) ? FileKind::kDirectory : FileKind::kRegular;
  state.size = info.st_size;
  if (!read || state.kind != FileKind::kRegular) return state;
  if (state.size > max_size_) {
    return Unreadable(path, CheckFileSize({.max_file_size = max_size_}, path, state.size),
                      state.identity);
  }

  state.digest = memo_.FindOrRead(path, FileStamp::Of(info), mounts_, [&] { return Read(path); });
  if (state.digest) return state;
  // A network mount's stat goes on finding a file that another host has removed.
  if (!UniqueFd(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)).valid() && errno == ENOENT) {
    problems_.erase(path);
    return {};
  }
  state.kind = FileKind::kUnreadable;
  return state;
}

std::optional<Blob> FileObserver::Content(const std::string& path, const Digest& digest) {
  if (!contents_.contains(digest) && Read(path) != digest) return std::nullopt;
  return contents_.at(digest);
}

bool FileObserver::IsKnownMissing(absl::string_view folder) const {
  for (; !folder.empty(); folder = FolderOf(folder.substr(0, folder.size() - 1))) {
    const auto known = is_folder_missing_.find(folder);
    if (known != is_folder_missing_.end()) return known->second;
  }
  return false;
}

// Walking a long path takes most of the call's time, and a list has a folder's files together.
bool FileObserver::LinkStatus(const std::string& path, struct stat& info) {
  const absl::string_view folder = FolderOf(path);
  if (folder != last_folder_) {
    last_folder_ = std::string(folder);
    open_folder_ = UniqueFd();
  } else if (!open_folder_.valid() && !folder.empty()) {
    open_folder_ = UniqueFd(open(last_folder_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  }
  // The compiler could not open a longer one.
  if (!open_folder_.valid() || path == folder || path.size() >= PATH_MAX) {
    return lstat(path.c_str(), &info) == 0;
  }
  return fstatat(open_folder_.get(), &path[folder.size()], &info, AT_SYMLINK_NOFOLLOW) == 0;
}

std::optional<Digest> FileObserver::Read(const std::string& path) {
  absl::StatusOr<std::string> data = ReadFile(path, max_size_);
  if (!data.ok()) {
    problems_[path] = absl::InvalidArgumentError(data.status().message());
    return std::nullopt;
  }
  const Blob blob(*std::move(data));
  contents_.try_emplace(blob.digest(), blob);
  return blob.digest();
}

FileState FileObserver::Unreadable(const std::string& path, absl::Status why, uint64_t identity) {
  problems_[path] = std::move(why);
  return {FileKind::kUnreadable, identity};
}

absl::Status UnreadableFileError(absl::string_view path) {
  return WithCause(absl::InvalidArgumentError(absl::StrCat("the compile needs ", path,
                                                           ", which is there but cannot be read")),
                   "unreadable-" + Digest::Of(path).Hex());
}

}  // namespace cubind
