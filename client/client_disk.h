#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/blob.h"
#include "base/file_observer.h"
#include "client/include_scan.h"

namespace cubind {

using Includes = std::shared_ptr<const std::vector<Include>>;

// What a client keeps about its files from one request to the next. Thread-safe.
class FileMemory {
 public:
  DigestMemo& digests() { return digests_; }
  Includes FindIncludes(const Digest& text);
  Includes ScanAndRemember(const Blob& text);

 private:
  DigestMemo digests_;
  absl::Mutex mutex_;
  absl::flat_hash_map<Digest, Includes> includes_ ABSL_GUARDED_BY(mutex_);
};

// This machine's files during one request, and the bytes that the server may ask it for.
class ClientDisk {
 public:
  explicit ClientDisk(FileMemory& memory) : memory_(memory), observer_(memory.digests()) {}

  FileState Observe(const std::string& path, bool read) { return observer_.Observe(path, read); }
  // Nothing if the file no longer has that digest.
  Includes IncludesOf(const std::string& path, const Digest& digest);
  Includes IncludesOf(const Blob& text);

  // Only what was granted can be fetched.
  void Grant(const Blob& blob) { blobs_.try_emplace(blob.digest(), blob); }
  void Grant(const Digest& digest, const std::string& path) { paths_.try_emplace(digest, path); }
  // Fails with ABORTED if the file has changed since it was observed.
  absl::StatusOr<Blob> Fetch(absl::string_view digest_bytes);

 private:
  FileMemory& memory_;
  FileObserver observer_;
  absl::flat_hash_map<Digest, Blob> blobs_;
  absl::flat_hash_map<Digest, std::string> paths_;
};

}  // namespace cubind
