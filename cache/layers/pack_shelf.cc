#include "cache/layers/pack_shelf.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "base/log.h"
#include "base/os/file.h"
#include "base/os/writers.h"
#include "base/status.h"
#include "cache/layers/guarded_store.h"
#include "cache/layers/owning_tier.h"
#include "cache/local/baked_store.h"
#include "cache/pack/build_times.h"
#include "cache/pack/pack_store.h"

namespace cubind {
namespace {

// Hidden files are left out, since a pack that is still being written is one.
absl::StatusOr<std::vector<std::string>> FilesIn(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    if (!file->path().filename().string().starts_with('.')) files.push_back(file->path());
  }
  if (error) {
    return absl::UnavailableError("cannot list the packs in " + folder + ": " + error.message());
  }
  std::ranges::sort(files);
  return files;
}

// UNAVAILABLE, since mending a folder above it leaves its stamp as it is.
absl::Status Distrust(const std::string& what, const absl::Status& why) {
  return absl::UnavailableError(absl::StrCat(what, " is not used, since ", why.message()));
}

}  // namespace

// One of the paths.
class PackShelf::Place : public std::enable_shared_from_this<Place> {
 public:
  Place(const Path& path, std::optional<Seal> seal, std::atomic<uint64_t>& damage_total)
      : path_(path.name),
        must_be_signed_(path.must_be_signed),
        seal_(std::move(seal)),
        damage_total_(damage_total) {}

  absl::StatusOr<Contents> Look() {
    return guard_->RunAt(path_, [self = shared_from_this()] { return self->LookUnguarded(); });
  }

 private:
  struct Opened {
    std::optional<FileStamp> stamp;
    absl::StatusOr<std::shared_ptr<Tier>> tier;
    // The tier's store, if it is a cache folder.
    const BakedStore* baked = nullptr;
  };

  absl::StatusOr<Contents> LookUnguarded();
  Opened Current(const std::string& path, bool is_cache_folder);
  absl::StatusOr<std::shared_ptr<Tier>> OpenPack(const std::string& path, const Seal& seal) const;
  Opened OpenCacheFolder(const std::string& path) const;
  std::shared_ptr<Store> Guarded(std::shared_ptr<Store> store) const {
    return std::make_shared<GuardedStore>(std::move(store), path_, guard_);
  }

  const std::string path_;
  const bool must_be_signed_;
  const std::optional<Seal> seal_;
  std::atomic<uint64_t>& damage_total_;
  const std::shared_ptr<MountGuard> guard_ =
      std::make_shared<MountGuard>("the mount of " + path_, LogWarning);
  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, Opened> opened_ ABSL_GUARDED_BY(mutex_);
  // Held while one is opened, so that many requests cause one opening.
  absl::Mutex opening_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
};

PackShelf::PackShelf(const std::vector<Path>& paths, const std::optional<Seal>& seal,
                     std::atomic<uint64_t>& damage_total) {
  for (const Path& path : paths) {
    places_.push_back(std::make_shared<Place>(path, seal, damage_total));
  }
}

PackShelf::Contents PackShelf::Look() {
  Contents all;
  absl::flat_hash_set<std::string> seen;
  for (const std::shared_ptr<Place>& place : places_) {
    absl::StatusOr<Contents> one = place->Look();
    if (!one.ok()) one = Contents{.problems = {std::string(one.status().message())}};
    for (std::shared_ptr<Tier>& tier : one->tiers) {
      if (seen.insert(tier->traits().name).second) all.tiers.push_back(std::move(tier));
    }
    for (std::string& problem : one->problems) {
      if (seen.insert(problem).second) all.problems.push_back(std::move(problem));
    }
  }
  return all;
}

absl::StatusOr<PackShelf::Contents> PackShelf::Place::LookUnguarded() {
  Contents contents;
  absl::flat_hash_set<std::string> seen;
  const auto add = [&](const std::string& path, bool is_cache_folder, bool may_be_other_file) {
    if (!is_cache_folder && !seal_) return;
    seen.insert(path);
    const Opened opened = Current(path, is_cache_folder);
    if (opened.tier.ok()) {
      contents.tiers.push_back(*opened.tier);
    } else if (!may_be_other_file || !absl::IsInvalidArgument(opened.tier.status())) {
      contents.problems.emplace_back(opened.tier.status().message());
    }
    MountGuard::NoteProgress();
  };
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path_, ignored);
  if (!is_folder || BakedStore::IsCacheFolder(path_)) {
    add(path_, is_folder, false);
  } else {
    CUBIND_ASSIGN_OR_RETURN(const std::vector<std::string> files, FilesIn(path_));
    for (const std::string& file : files) add(file, false, !file.ends_with(".pack"));
  }
  const absl::MutexLock lock(&mutex_);
  absl::erase_if(opened_, [&](const auto& opened) { return !seen.contains(opened.first); });
  return contents;
}

PackShelf::Place::Opened PackShelf::Place::Current(const std::string& path, bool is_cache_folder) {
  const std::optional<FileStamp> stamp = FileStamp::OfPath(is_cache_folder ? path + "/db" : path);
  std::optional<Opened> known;
  const auto is_current = [&] {
    {
      const absl::MutexLock lock(&mutex_);
      if (const auto found = opened_.find(path); found != opened_.end()) known = found->second;
    }
    if (!known) return false;
    if (known->baked != nullptr) return is_cache_folder && !known->baked->IsOutdated();
    // That failure may have come of a shortage.
    return known->stamp == stamp && !absl::IsUnavailable(known->tier.status());
  };
  if (is_current()) return *known;
  const absl::MutexLock opening(&opening_mutex_);
  if (is_current()) return *known;

  Opened opened =
      is_cache_folder || !seal_ ? OpenCacheFolder(path) : Opened{.tier = OpenPack(path, *seal_)};
  opened.stamp = stamp;
  if (!opened.tier.ok() && (!known || known->tier.status() != opened.tier.status())) {
    LogWarning(opened.tier.status().message());
  }
  const absl::MutexLock lock(&mutex_);
  return opened_[path] = opened;
}

absl::StatusOr<std::shared_ptr<Tier>> PackShelf::Place::OpenPack(const std::string& path,
                                                                 const Seal& seal) const {
  UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!file.valid()) {
    return ErrnoStatus(absl::StatusCode::kUnavailable, "cannot open the pack " + path);
  }
  CUBIND_ASSIGN_OR_RETURN(std::shared_ptr<Store> store, PackStore::Open(std::move(file), path));
  if (const absl::Status writers = seal.finds_forgery() ? absl::OkStatus() : CheckWriters(path);
      !writers.ok()) {
    return Distrust("the unsigned pack " + path, writers);
  }
  return MakeOwningTier(
      Guarded(std::move(store)), seal,
      {.origin = v1::ORIGIN_PACK,
       .is_read_only = true,
       .name = path,
       .damage_total = &damage_total_,
       .build_seconds = std::bind_front(&BuildTimes::Of, BuildTimes::Beside(path))});
}

PackShelf::Place::Opened PackShelf::Place::OpenCacheFolder(const std::string& path) const {
  if (must_be_signed_) {
    return {.tier = absl::PermissionDeniedError(absl::StrCat(
                "the cache in ", path, " is not used, since no key has signed it; export a pack"))};
  }
  absl::Status writers = CheckWriters(path + "/db");
  writers.Update(CheckModesIn(path + "/db"));
  if (!writers.ok()) return {.tier = Distrust("the cache in " + path, writers)};
  absl::StatusOr<std::unique_ptr<BakedStore>> store = BakedStore::Open(path);
  if (!store.ok()) return {.tier = store.status()};
  const BakedStore* baked = store->get();
  return {
      .tier = MakeOwningTier(Guarded(*std::move(store)), Seal::Checksum(),
                             {.is_read_only = true, .name = path, .damage_total = &damage_total_}),
      .baked = baked};
}

}  // namespace cubind
