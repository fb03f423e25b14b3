#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "base/digest.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

// The probe lists that a server sent for each request or family of requests, so that the next can
// bring its confirmations along and take one round trip. Only the paths are kept, never what was
// found there. Thread-safe.
class ListMemory {
 public:
  struct List {
    uint32_t source = 0;
    std::string id;
    std::shared_ptr<const v1::ProbeList> probes;
  };

  std::vector<List> Find(const Digest& request);
  // Takes the probes out of `unconfirmed`.
  List Add(const Digest& request, v1::Unconfirmed& unconfirmed);
  void Replace(const Digest& request, std::vector<List> lists);
  // The lists of a request that missed may never match again.
  void Forget(const Digest& request);

 private:
  absl::Mutex mutex_;
  absl::flat_hash_map<Digest, std::vector<List>> requests_ ABSL_GUARDED_BY(mutex_);
  // Variants of a kernel share a list.
  absl::flat_hash_map<std::string, std::shared_ptr<const v1::ProbeList>> lists_
      ABSL_GUARDED_BY(mutex_);
  size_t size_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace cubind
