#include "cache/layers/pack_shelf.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>

#include "absl/container/flat_hash_set.h"
#include "base/log.h"
#include "base/status.h"
#include "cache/layers/owning_tier.h"
#include "cache/pack/pack_store.h"

namespace cubind {
namespace {

// Hidden files are left out, since a pack that is still being written is one.
std::vector<std::string> FilesIn(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    if (!file->path().filename().string().starts_with('.')) files.push_back(file->path());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

PackShelf::Contents PackShelf::Look() {
  Contents contents;
  absl::flat_hash_set<std::string> seen;
  const auto add = [&](const std::string& path, bool is_cache_folder, bool may_be_other_file) {
    if (!seen.insert(path).second) return;
    const Opened opened = Current(path, is_cache_folder);
    if (opened.tier.ok()) {
      contents.tiers.push_back(*opened.tier);
    } else if (!may_be_other_file || !absl::IsInvalidArgument(opened.tier.status())) {
      contents.problems.emplace_back(opened.tier.status().message());
    }
  };
  for (const std::string& path : paths_) {
    std::error_code ignored;
    const bool is_folder = std::filesystem::is_directory(path, ignored);
    if (!is_folder || BakedStore::IsCacheFolder(path)) {
      add(path, is_folder, false);
      continue;
    }
    for (const std::string& file : FilesIn(path)) add(file, false, !file.ends_with(".pack"));
  }
  const absl::MutexLock lock(&mutex_);
  absl::erase_if(opened_, [&](const auto& opened) { return !seen.contains(opened.first); });
  return contents;
}

PackShelf::Opened PackShelf::Current(const std::string& path, bool is_cache_folder) {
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

  Opened opened = is_cache_folder ? OpenCacheFolder(path) : Opened{.tier = OpenPack(path)};
  opened.stamp = stamp;
  if (!opened.tier.ok() && (!known || known->tier.status() != opened.tier.status())) {
    LogWarning(opened.tier.status().message());
  }
  const absl::MutexLock lock(&mutex_);
  return opened_[path] = opened;
}

absl::StatusOr<std::shared_ptr<Tier>> PackShelf::OpenPack(const std::string& path) const {
  UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!file.valid()) {
    return ErrnoStatus(absl::StatusCode::kUnavailable, "cannot open the pack " + path);
  }
  CUBIND_ASSIGN_OR_RETURN(std::shared_ptr<Store> store, PackStore::Open(std::move(file), path));
  return MakeOwningTier(std::move(store), seal_,
                        {.origin = v1::ORIGIN_PACK,
                         .is_read_only = true,
                         .name = path,
                         .damage_total = &damage_total_});
}

PackShelf::Opened PackShelf::OpenCacheFolder(const std::string& path) const {
  absl::StatusOr<std::unique_ptr<BakedStore>> store = BakedStore::Open(path);
  if (!store.ok()) return {.tier = store.status()};
  const BakedStore* baked = store->get();
  return {
      .tier = MakeOwningTier(*std::move(store), Seal::Checksum(),
                             {.is_read_only = true, .name = path, .damage_total = &damage_total_}),
      .baked = baked};
}

}  // namespace cubind
