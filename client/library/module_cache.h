#pragma once

#include <memory>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "base/digest.h"
#include "client/build_spec.h"
#include "cubind/binary.h"

namespace cubind {

// The modules that a client has loaded, by request. Thread-safe.
class ModuleCache {
 public:
  using Loaded = std::shared_ptr<abi1::internal::LoadedModule>;

  struct Entry {
    Loaded loaded;
    // Whether the server must be asked again before `loaded` is reused.
    bool may_change = false;
  };

  static Digest KeyOf(const BuildSpec& spec, int device);

  // `loaded` is null if there is none.
  Entry Find(const Digest& key) const;
  // Returns the module to use: the one already there if it has the same code, so that callers
  // who race share its variables.
  Loaded Insert(const Digest& key, Entry entry);
  void RemoveUnused();

 private:
  mutable absl::Mutex mutex_;
  absl::flat_hash_map<Digest, Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

// Whether one can stand for the other.
bool HaveSameCode(const Binary& a, const Binary& b);

}  // namespace cubind
