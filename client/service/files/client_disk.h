#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/blob.h"
#include "base/limits.h"
#include "base/manifest/file_observer.h"
#include "base/plain/memory_folders.h"
#include "client/service/files/build_spec.h"
#include "client/service/files/include_scan.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

using Includes = std::shared_ptr<const std::vector<Include>>;

// Those of a server that tells none are the most that a client reads.
Limits LimitsFrom(const v1::SizeLimits& told);

// What a client keeps about its files from one request to the next. Thread-safe.
class FileMemory {
 public:
  static DigestMemo& digests() { return DigestMemo::OfThisUser(); }
  Includes FindIncludes(const Digest& text);
  Includes ScanAndRemember(const Blob& text);
  // The server's limits on size, as it last told them.
  Limits limits();
  void set_limits(const Limits& limits);

 private:
  absl::Mutex mutex_;
  absl::flat_hash_map<Digest, Includes> includes_ ABSL_GUARDED_BY(mutex_);
  Limits limits_ ABSL_GUARDED_BY(mutex_) = LimitsFrom({});
};

// This machine's files during one request, and the bytes that the server may ask it for.
class ClientDisk {
 public:
  ClientDisk(FileMemory& memory, const BuildSpec& spec);

  // Fails with ABORTED if a file may have been turned down under other limits.
  absl::Status HearLimits(const v1::SizeLimits& told);
  // Whether to read a file that the compiler has not asked for, and may never open.
  bool MayGuess(uint64_t size);
  const FileObserver& observer() const { return observer_; }

  FileState Observe(const std::string& path, bool read);
  // What is at a path among the spec's folders in memory, or null.
  const MemoryFolders::Node* FindInMemory(const std::string& path) const;
  // Whether a path is in one of the spec's fixed folders, and whether all that was read is.
  bool IsFixed(const std::string& path) const;
  bool read_only_fixed_files() const { return read_only_fixed_files_; }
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
  const BuildSpec& spec_;
  FileObserver observer_;
  bool read_only_fixed_files_ = true;
  Limits limits_;
  uint64_t guessed_bytes_ = 0;
  absl::flat_hash_map<Digest, Blob> blobs_;
  absl::flat_hash_map<Digest, std::string> paths_;
};

}  // namespace cubind
