#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/os/file.h"
#include "cache/local/baked_store.h"
#include "cache/tier.h"

namespace cubind {

// The read-only tiers at some paths: packs, folders of packs, and cache folders. Each is opened
// when it is first looked at, and again once it has changed. Thread-safe.
class PackShelf {
 public:
  struct Contents {
    std::vector<std::shared_ptr<Tier>> tiers;
    // Why something that is named is not among them.
    std::vector<std::string> problems;
  };

  // `seal` is that of the packs. `damage_total` must outlive every tier.
  PackShelf(std::vector<std::string> paths, Seal seal, std::atomic<uint64_t>& damage_total)
      : paths_(std::move(paths)), seal_(std::move(seal)), damage_total_(damage_total) {}

  // What is there now. It costs a stat for each file.
  Contents Look();

 private:
  struct Opened {
    std::optional<FileStamp> stamp;
    absl::StatusOr<std::shared_ptr<Tier>> tier;
    // The tier's store, if it is a cache folder.
    const BakedStore* baked = nullptr;
  };

  Opened Current(const std::string& path, bool is_cache_folder);
  absl::StatusOr<std::shared_ptr<Tier>> OpenPack(const std::string& path) const;
  Opened OpenCacheFolder(const std::string& path) const;

  const std::vector<std::string> paths_;
  const Seal seal_;
  std::atomic<uint64_t>& damage_total_;
  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, Opened> opened_ ABSL_GUARDED_BY(mutex_);
  // Held while one is opened, so that many requests cause one opening.
  absl::Mutex opening_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
};

}  // namespace cubind
