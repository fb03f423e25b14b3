#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "cache/layers/layers.h"

namespace cubind {

// Opens settings, and keeps the latest few open. It must outlive what it returns. Thread-safe.
class LayerSets {
 public:
  // Fails with INVALID_ARGUMENT for a wrong setting. It opens no pack and no folder.
  absl::StatusOr<std::shared_ptr<LayerSet>> For(const v1::Layers& setting);

  // Records that failed verification, in every set so far.
  uint64_t damaged_in_packs() const { return damaged_in_packs_; }
  uint64_t damaged_in_shared_tiers() const { return damaged_in_shared_tiers_; }

 private:
  struct Slot {
    std::string setting;
    std::optional<FileStamp> secret_stamp;
    absl::Mutex mutex;
    std::shared_ptr<LayerSet> set ABSL_GUARDED_BY(mutex);
  };

  std::shared_ptr<Slot> SlotFor(const v1::Layers& setting);

  std::atomic<uint64_t> damaged_in_packs_ = 0;
  std::atomic<uint64_t> damaged_in_shared_tiers_ = 0;
  absl::Mutex mutex_;
  // Most recently used first.
  std::list<std::shared_ptr<Slot>> slots_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
