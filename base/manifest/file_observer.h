#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/blob.h"
#include "base/limits.h"
#include "base/manifest/digest_memo.h"
#include "base/manifest/manifest.h"
#include "base/manifest/own_process_paths.h"
#include "base/os/file.h"

namespace cubind {

// Looks at real files on behalf of one request. Not thread-safe.
class FileObserver {
 public:
  // A proxy looks on behalf of another process.
  explicit FileObserver(DigestMemo& memo, bool is_proxy = false) : memo_(memo) {
    if (is_proxy) own_paths_.emplace();
  }

  // A larger file is unreadable.
  void set_max_size(uint64_t size) { max_size_ = size; }

  // Says what is at `path` now, with its digest if `read`. A folder that was found missing stays
  // so.
  FileState Observe(const std::string& path, bool read);

  // The bytes behind a digest that Observe gave for `path`, or nothing if they are gone.
  std::optional<Blob> Content(const std::string& path, const Digest& digest);

  // Why each path that was called unreadable is so.
  const absl::flat_hash_map<std::string, absl::Status>& problems() const { return problems_; }
  // Whether a proxy was asked about a path that means another file to the process it stands for.
  bool met_own_path() const { return met_own_path_; }

 private:
  bool IsKnownMissing(absl::string_view folder) const;
  // As lstat.
  bool LinkStatus(const std::string& path, struct stat& info);
  std::optional<Digest> Read(const std::string& path);
  FileState Unreadable(const std::string& path, absl::Status why, uint64_t identity = 0);

  DigestMemo& memo_;
  DigestMemo::Mounts mounts_;
  uint64_t max_size_ = kLargestReadableFile;
  std::optional<OwnProcessPaths> own_paths_;
  bool met_own_path_ = false;
  // Most looks are for a header in an include folder that does not have its library at all.
  absl::flat_hash_map<std::string, bool> is_folder_missing_;
  absl::flat_hash_set<std::string> refreshed_folders_;
  // It is opened for the second look in a row.
  std::string last_folder_;
  UniqueFd open_folder_;
  absl::flat_hash_map<std::string, absl::Status> problems_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, uint64_t> identities_;
  absl::flat_hash_map<Digest, Blob> contents_;
};

// What a compile ends with when it opens such a file. NVRTC would go on to the next folder's.
absl::Status UnreadableFileError(absl::string_view path);

}  // namespace cubind
