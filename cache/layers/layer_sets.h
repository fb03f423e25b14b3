#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "cache/layers/layers.h"
#include "cache/layers/seal_files.h"

namespace cubind {

// Opens settings, and keeps the latest few open. It must outlive what it returns. Thread-safe.
class LayerSets {
 public:
  // It opens no pack and no folder. What is wrong with the setting is in the set's `fault`.
  std::shared_ptr<LayerSet> For(const v1::Layers& setting);

  // Records that failed verification, in every set so far.
  uint64_t damaged_in_packs() const { return damaged_in_packs_; }
  uint64_t damaged_in_shared_tiers() const { return damaged_in_shared_tiers_; }

 private:
  struct Slot {
    explicit Slot(const v1::Layers& named) : setting(named.SerializeAsString()), files(named) {}

    const std::string setting;
    SealFiles files;
    absl::Mutex mutex;
    SealFiles::Stamps stamps ABSL_GUARDED_BY(mutex);
    // When a set that has a fault is opened again, since a missing file may have come.
    absl::Time next_try ABSL_GUARDED_BY(mutex);
    std::shared_ptr<LayerSet> set ABSL_GUARDED_BY(mutex);
  };

  std::shared_ptr<Slot> SlotFor(const v1::Layers& setting);
  std::shared_ptr<LayerSet> Open(const v1::Layers& setting, SealFiles& files);

  std::atomic<uint64_t> damaged_in_packs_ = 0;
  std::atomic<uint64_t> damaged_in_shared_tiers_ = 0;
  absl::Mutex mutex_;
  // Most recently used first.
  std::list<std::shared_ptr<Slot>> slots_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
