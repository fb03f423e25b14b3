#pragma once

#include <optional>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "base/digest.h"
#include "records.pb.h"

namespace cubind {

// Names one content under one result's key. Equal in every tier and on every host.
struct Receipt {
  static Receipt Of(const Digest& key, const records::Entry& entry);
  static std::optional<Receipt> FromBytes(absl::string_view bytes);
  std::string bytes() const { return key.bytes() + content.bytes(); }

  bool operator==(const Receipt&) const = default;

  Digest key;
  Digest content;
};

// The results that clients have found wrong. They are kept in a file beside the database, since a
// pack that holds one outlives any eviction. Thread-safe.
class Rejections {
 public:
  explicit Rejections(const std::string& cache_folder);

  // After a failure it still holds for as long as this object lives.
  absl::Status Add(const Receipt& receipt);
  // Whether the entry was rejected here, or bears the mark of another host's rejection.
  bool Cover(const Digest& key, const records::Entry& entry) const;
  bool HaveAnyOf(const Digest& key) const;

 private:
  const std::string path_;
  mutable absl::Mutex mutex_;
  absl::flat_hash_map<Digest, absl::flat_hash_set<Digest>> contents_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
