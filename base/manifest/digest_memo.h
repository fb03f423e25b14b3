#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/digest.h"
#include "base/manifest/change_watch.h"
#include "base/os/file.h"

namespace cubind {

// Remembers the digests of files that have not changed since they were read. A digest is kept only
// together with something that the next edit must change: see base/plain/file_times.h. Thread-safe.
class DigestMemo {
 public:
  // Images such as SquashFS have made-up times, in whole seconds, and the next image that is
  // mounted gets the same device and inode numbers. This tells their mounts apart. It remembers
  // the last folder's, so one serves one request.
  class Mounts {
   public:
    // 0 for a file with true times, and nothing if the kernel cannot tell.
    std::optional<uint64_t> Of(const std::string& path, const FileStamp& stamp);

   private:
    std::string folder_;
    std::optional<uint64_t> device_;
    std::optional<uint64_t> mount_;
  };

  // Remembers in memory alone.
  DigestMemo() = default;
  // Also shares what it knows with this user's other processes, through a file in the cache
  // folder. If that is "" or the file cannot be used, it remembers in memory alone.
  explicit DigestMemo(const std::string& cache_folder);

  // The one in OwnCacheFolder(), opened on first use.
  static DigestMemo& OfThisUser();

  // The digest of the regular file at `path`. Its bytes are not kept.
  absl::StatusOr<Digest> DigestOf(const std::string& path);

  // The same for a caller that has the stamp that stat gave and wants the bytes: `read` digests the
  // file, and is called only if the digest is not known.
  std::optional<Digest> FindOrRead(const std::string& path, const FileStamp& stamp, Mounts& mounts,
                                   absl::FunctionRef<std::optional<Digest>()> read);

 private:
  // While this is the same, so are a file's bytes.
  struct Version {
    bool operator==(const Version&) const = default;

    FileStamp stamp;
    // How the stamp was taken, and within what it means one file.
    std::string scope;
    // Whether the scope means the same to other processes.
    bool is_shared = true;
  };
  struct Known {
    Version version;
    Digest digest;
  };

  // `source` says how the stamp was taken. Nothing if the stamp could be another file's too.
  std::optional<Version> VersionOf(const std::string& path, const FileStamp& stamp,
                                   absl::string_view source, Mounts& mounts);
  // For a file whose times may hide an edit.
  std::optional<Version> WatchedVersionOf(const UniqueFd& file, const FileStamp& stamp);

  std::optional<Digest> Find(const std::optional<Version>& version);
  void KeepInMemory(const Version& version, const Digest& digest);
  std::optional<Digest> FindInTable(const Version& version) const;
  void KeepInTable(const Version& version, const Digest& digest) const;

  ChangeWatch watch_;
  UniqueFd table_;
  // Device and inode numbers mean nothing on another host, or after a reboot.
  std::string boot_;
  absl::Mutex mutex_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, Known> digests_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
