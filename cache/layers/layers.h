#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/call_once.h"
#include "cache/layers/pack_shelf.h"
#include "cache/layers/shared_tier.h"

namespace cubind {

// What one v1::Layers has been opened as. Calls with equal settings share it.
struct LayerSet {
  // The seal of its packs and its shared tier.
  const Seal seal;
  PackShelf packs;
  const SharedTier shared;
  // Whether the shared tier stands in for the user's cache folder.
  const bool is_shared_tier_own = false;
  // What is wrong with the setting. The tiers that this concerns are left out.
  const absl::Status fault;
  // Whether that is the secret or a key, so that `seal` is not the one that was meant.
  const bool lacks_seal = false;
};

// The tiers of one call, in the order in which they are searched: the daemon's own database, the
// packs, the shared tier. Nothing but the first is looked at before it is needed. Thread-safe.
class Layers {
 public:
  // `local` must outlive this.
  Layers(Tier& local, std::shared_ptr<LayerSet> set) : local_(local), set_(std::move(set)) {}

  Tier& local() { return local_; }
  // All but the first, as they were when this was first called.
  const std::vector<std::shared_ptr<Tier>>& lower();
  std::vector<Tier*> All();
  // From the first tier that has it. It does not count as a use.
  std::optional<Blob> PeekBlob(absl::string_view digest);

  // These are null without a shared tier.
  Tier* shared() { return set_->shared.tier.get(); }
  Leases* leases() { return set_->shared.leases.get(); }
  Errands* uploads() { return set_->shared.uploads.get(); }
  // Also for a request that names no program.
  std::shared_ptr<Itinerary> ItineraryOf(const v1::Program& program, absl::string_view target) {
    return shared() == nullptr ? nullptr : set_->shared.itineraries->For(program, target);
  }
  // As SharedTier::Flush. What goes wrong is among the problems.
  void Flush();
  const LayerSet& set() const { return *set_; }

  // What is known to be wrong with the tiers that this call has looked at.
  std::vector<std::string> Problems() const;

 private:
  Tier& local_;
  const std::shared_ptr<LayerSet> set_;
  absl::once_flag look_;
  std::atomic<bool> has_looked_ = false;
  std::atomic<bool> has_left_uploads_ = false;
  PackShelf::Contents lower_;
};

}  // namespace cubind
