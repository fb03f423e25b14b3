#pragma once

#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "base/digest.h"

namespace cubind {

// Small values that were read and verified lately, so that a repeated hit does neither again.
// `version` is the store's: when it changes, all are forgotten. Thread-safe.
template <typename Value>
class VerifiedMemo {
 public:
  std::optional<Value> Find(const Digest& key, uint64_t version) {
    const absl::ReaderMutexLock lock(&mutex_);
    const auto found = values_.find(key);
    if (version != version_ || found == values_.end()) return std::nullopt;
    return found->second;
  }

  // `version` is from before the value was read.
  void Remember(const Digest& key, uint64_t version, const Value& value, size_t size) {
    if (size > kMaxSize / 32) return;
    const absl::MutexLock lock(&mutex_);
    if (version != version_ || size_ > kMaxSize) {
      values_.clear();
      version_ = version;
      size_ = 0;
    }
    if (values_.emplace(key, value).second) size_ += size + kOverhead;
  }

 private:
  static constexpr size_t kMaxSize = size_t{8} << 20;
  static constexpr size_t kOverhead = 512;

  absl::Mutex mutex_;
  absl::flat_hash_map<Digest, Value> values_ ABSL_GUARDED_BY(mutex_);
  uint64_t version_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t size_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace cubind
