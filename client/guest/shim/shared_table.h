#pragma once

#include <map>
#include <utility>

#include "client/guest/shim/shim_lock.h"

namespace cubind::shim {

// A thread-safe map whose values stay where they are. It needs no constructor and is never
// destroyed, since a program can call the shim before and after any of the shim's own code runs.
template <typename Key, typename Value>
class SharedTable {
 public:
  Value* Find(const Key& key) {
    const ShimLock lock;
    const auto found = Map().find(key);
    return found == Map().end() ? nullptr : &found->second;
  }

  // Keeps the value that is there, if there is one.
  Value& Add(Key key, Value value) {
    const ShimLock lock;
    return Map().try_emplace(std::move(key), std::move(value)).first->second;
  }

  // The value lives on in what is returned.
  auto Remove(const Key& key) {
    const ShimLock lock;
    return Map().extract(key);
  }

 private:
  std::map<Key, Value>& Map() {
    if (map_ == nullptr) map_ = new std::map<Key, Value>;
    return *map_;
  }

  std::map<Key, Value>* map_ = nullptr;
};

}  // namespace cubind::shim
