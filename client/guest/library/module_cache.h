#pragma once

#include <memory>
#include <shared_mutex>
#include <unordered_map>

#include "cubind/binary.h"
#include "cubind/program.h"

namespace cubind {

// The modules that a client has loaded, by program and device. Thread-safe.
class ModuleCache {
 public:
  using Loaded = std::shared_ptr<abi1::internal::LoadedModule>;

  struct Key {
    Key(const Program& given, int on_device);
    bool operator==(const Key& other) const;

    Program program;
    int device;
    size_t hash;
  };

  struct Entry {
    Loaded loaded;
    // Whether the program must be built again before `loaded` is reused.
    bool may_change = false;
  };

  // `loaded` is null if there is none.
  Entry Find(const Key& key) const;
  // Returns the module to use: the one already there if it has the same code, so that callers
  // who race share its variables.
  Loaded Insert(const Key& key, Entry entry);
  void RemoveUnused();

 private:
  struct HashOfKey {
    size_t operator()(const Key& key) const noexcept { return key.hash; }
  };

  mutable std::shared_mutex mutex_;
  std::unordered_map<Key, Entry, HashOfKey> entries_;
};

// Whether one can stand for the other.
bool HaveSameCode(const Binary& a, const Binary& b);

}  // namespace cubind
