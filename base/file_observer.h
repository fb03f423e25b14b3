#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "base/blob.h"
#include "base/file.h"
#include "base/manifest.h"

namespace cubind {

// Remembers the digests of files that have not changed since they were read. Thread-safe.
class DigestMemo {
 public:
  std::optional<Digest> Find(const FileStamp& stamp);
  // Ignores a file that changed in the last 2 s: it could change again within one tick of its
  // file system's clock, and keep its stamp.
  void Remember(const FileStamp& stamp, const Digest& digest);

 private:
  absl::Mutex mutex_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, std::pair<FileStamp, Digest>> digests_
      ABSL_GUARDED_BY(mutex_);
};

// Looks at real files on behalf of one request. Not thread-safe.
class FileObserver {
 public:
  explicit FileObserver(DigestMemo& memo) : memo_(memo) {}

  // Says what is at `path` now, with its digest if `read`.
  FileState Observe(const std::string& path, bool read);

  // The bytes behind a digest that Observe gave for `path`, or nothing if they are gone.
  std::optional<Blob> Content(const std::string& path, const Digest& digest);

 private:
  std::optional<Digest> Read(const std::string& path);

  DigestMemo& memo_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, uint64_t> identities_;
  absl::flat_hash_map<Digest, Blob> contents_;
};

}  // namespace cubind
