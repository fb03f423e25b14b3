#include "base/file_observer.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "base/limits.h"

namespace cubind {
namespace {

constexpr absl::Duration kSettlingTime = absl::Seconds(2);
constexpr size_t kMaxRemembered = 100'000;

}  // namespace

std::optional<Digest> DigestMemo::Find(const FileStamp& stamp) {
  const absl::MutexLock lock(&mutex_);
  const auto found = digests_.find({stamp.device, stamp.inode});
  if (found == digests_.end() || found->second.first != stamp) return std::nullopt;
  return found->second.second;
}

void DigestMemo::Remember(const FileStamp& stamp, const Digest& digest) {
  const absl::Time changed = absl::FromUnixNanos(std::max(stamp.changed_ns, stamp.modified_ns));
  if (absl::Now() - changed < kSettlingTime) return;
  const absl::MutexLock lock(&mutex_);
  if (digests_.size() >= kMaxRemembered) digests_.clear();
  digests_[{stamp.device, stamp.inode}] = {stamp, digest};
}

FileState FileObserver::Observe(const std::string& path, bool read) {
  struct stat info {};
  if (stat(path.c_str(), &info) != 0) return {};
  FileState state;
  state.identity =
      identities_.try_emplace({info.st_dev, info.st_ino}, identities_.size() + 1).first->second;
  state.kind = S_ISDIR(info.st_mode)   ? FileKind::kDirectory
               : S_ISREG(info.st_mode) ? FileKind::kRegular
                                       : FileKind::kUnreadable;
  if (!read || state.kind != FileKind::kRegular) return state;

  const FileStamp stamp = FileStamp::Of(info);
  state.digest = memo_.Find(stamp);
  if (state.digest) return state;
  state.digest = Read(path);
  if (!state.digest) {
    state.kind = FileKind::kUnreadable;
  } else if (FileStamp::OfPath(path) == stamp) {
    memo_.Remember(stamp, *state.digest);
  }
  return state;
}

std::optional<Blob> FileObserver::Content(const std::string& path, const Digest& digest) {
  if (!contents_.contains(digest) && Read(path) != digest) return std::nullopt;
  return contents_.at(digest);
}

std::optional<Digest> FileObserver::Read(const std::string& path) {
  absl::StatusOr<std::string> data = ReadFile(path, kLargestReadableFile);
  if (!data.ok()) return std::nullopt;
  const Blob blob(*std::move(data));
  contents_.try_emplace(blob.digest(), blob);
  return blob.digest();
}

}  // namespace cubind
