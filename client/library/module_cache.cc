#include "client/library/module_cache.h"

#include <vector>

#include "client/library/loaded_module.h"

namespace cubind {
namespace {

void HashSource(const SourceSpec& source, Hasher& hasher) {
  hasher.Field("source", source.name).Field("text", source.text.digest().view());
  hasher.Field("is file", source.is_file ? "yes" : "no");
  for (const std::string& option : source.options) hasher.Field("option", option);
  for (const SourceSpec::Header& header : source.headers) {
    hasher.Field("header", header.name).Field("text", header.text.digest().view());
  }
  for (const std::string& name : source.name_expressions) hasher.Field("name expression", name);
}

void HashLink(const LinkSpec& link, Hasher& hasher) {
  hasher.Field("link", link.lto == v1::LTO_OFF ? "without lto" : "");
  for (const std::string& option : link.options) hasher.Field("link option", option);
  for (const FragmentSpec& fragment : link.fragments) {
    if (const auto* source = std::get_if<SourceSpec>(&fragment.content)) {
      HashSource(*source, hasher);
    } else {
      hasher.Field("code", std::get<Blob>(fragment.content).digest().view());
    }
  }
}

}  // namespace

bool HaveSameCode(const Binary& a, const Binary& b) {
  return a.data() == b.data() && a.lowered_names() == b.lowered_names();
}

Digest ModuleCache::KeyOf(const BuildSpec& spec, int device) {
  Hasher hasher;
  hasher.Number(device);
  if (const auto* source = std::get_if<SourceSpec>(&spec.work)) {
    HashSource(*source, hasher);
  } else {
    HashLink(std::get<LinkSpec>(spec.work), hasher);
  }
  return hasher.Finish();
}

ModuleCache::Entry ModuleCache::Find(const Digest& key) const {
  const absl::ReaderMutexLock lock(&mutex_);
  const auto found = entries_.find(key);
  return found == entries_.end() ? Entry{} : found->second;
}

ModuleCache::Loaded ModuleCache::Insert(const Digest& key, Entry entry) {
  // Whichever loses stays in `entry`, and is unloaded after the lock is released.
  const absl::MutexLock lock(&mutex_);
  Entry& kept = entries_[key];
  if (kept.loaded == nullptr || !HaveSameCode(kept.loaded->binary(), entry.loaded->binary())) {
    std::swap(kept, entry);
  }
  return kept.loaded;
}

void ModuleCache::RemoveUnused() {
  std::vector<Loaded> unused;  // Outlives the lock: unloading can wait for the device.
  const absl::MutexLock lock(&mutex_);
  absl::erase_if(entries_, [&](const auto& pair) {
    if (pair.second.loaded.use_count() > 1) return false;
    unused.push_back(pair.second.loaded);
    return true;
  });
}

}  // namespace cubind
