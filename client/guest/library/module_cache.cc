#include "client/guest/library/module_cache.h"

#include <mutex>
#include <vector>

#include "client/guest/library/access.h"
#include "client/guest/library/loaded_module.h"

namespace cubind {

bool HaveSameCode(const Binary& a, const Binary& b) {
  return a.data() == b.data() && a.lowered_names() == b.lowered_names();
}

ModuleCache::Key::Key(const Program& given, int on_device)
    : program(given), device(on_device), hash(HashOf(Access::WorkOf(given)) + on_device) {}

bool ModuleCache::Key::operator==(const Key& other) const {
  const Work& mine = Access::WorkOf(program);
  const Work& theirs = Access::WorkOf(other.program);
  return hash == other.hash && device == other.device && (&mine == &theirs || mine == theirs);
}

ModuleCache::Entry ModuleCache::Find(const Key& key) const {
  const std::shared_lock lock(mutex_);
  const auto found = entries_.find(key);
  return found == entries_.end() ? Entry{} : found->second;
}

ModuleCache::Loaded ModuleCache::Insert(const Key& key, Entry entry) {
  // Whichever loses stays in `entry`, and is unloaded after the lock is released.
  const std::lock_guard lock(mutex_);
  Entry& kept = entries_[key];
  kept.may_change = entry.may_change;
  if (kept.loaded == nullptr || !HaveSameCode(kept.loaded->binary(), entry.loaded->binary())) {
    std::swap(kept.loaded, entry.loaded);
  }
  return kept.loaded;
}

void ModuleCache::RemoveUnused() {
  std::vector<Loaded> unused;  // Outlives the lock: unloading can wait for the device.
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const auto& pair) {
    if (pair.second.loaded.use_count() > 1) return false;
    unused.push_back(pair.second.loaded);
    return true;
  });
}

}  // namespace cubind
