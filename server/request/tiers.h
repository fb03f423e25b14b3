#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "cache/layers/layer_sets.h"
#include "cache/local/local_store.h"
#include "cache/tier.h"
#include "server/tool/job.h"
#include "server/tool/outcome.h"

namespace cubind {

// The places that hold results: the daemon's own database, and the layers below it. Thread-safe.
class Tiers {
 public:
  // `own` names the layers of a call that names none. Fails if that setting is wrong.
  static absl::StatusOr<std::unique_ptr<Tiers>> Open(std::unique_ptr<LocalStore> local,
                                                     const v1::Layers& own);

  Tier& local() { return local_; }
  LocalStore& local_store() { return *local_store_; }
  // Each gives the tiers of one call.
  std::shared_ptr<Layers> OwnLayers() { return std::make_shared<Layers>(local_, own_set_); }
  std::shared_ptr<Layers> LayersFor(const v1::Layers& setting) {
    return std::make_shared<Layers>(local_, sets_.For(setting));
  }

  // The records that failed verification in the tiers of that origin.
  uint64_t DamagedRecords(v1::Origin origin) const;

  // Stores in the first tier, and fills in `verdict.entry.recipe`. The shared tier gets it among
  // its uploads, under the job's key.
  void Put(Layers& layers, const v1::Program& program, const Job& job,
           const records::Recipe& recipe, Verdict& verdict);
  // Copies a remote tier's hit to the first. Where that would wait, it goes on after the call.
  void Copy(const Job& job, const records::Recipe& recipe, Verdict verdict);

  // From now on that result is served from no tier. Those that can be written say so to others.
  absl::Status Reject(Layers& layers, const Receipt& receipt);
  // It remembers an entry that another host has marked, so that this one does not make it anew.
  bool IsRejected(const Digest& key, const records::Entry& entry);
  const Rejections& rejections() const { return rejections_; }

  // Call it for each local hit.
  void KeepInputs(const Job& job, const records::Entry& entry);

 private:
  explicit Tiers(std::unique_ptr<LocalStore> local) : local_store_(std::move(local)) {}
  void PutLocally(const Job& job, const records::Recipe& recipe, Verdict& verdict);

  const std::unique_ptr<LocalStore> local_store_;
  Tier local_{*local_store_};
  Rejections rejections_{local_store_->folder()};
  LayerSets sets_;
  std::shared_ptr<LayerSet> own_set_;

  absl::Mutex mutex_;
  uint64_t kept_at_turnover_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_set<std::string> kept_recipes_ ABSL_GUARDED_BY(mutex_);
  // Last, so that the tiers outlive it.
  std::future<void> late_copy_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
