#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "cache/errands.h"
#include "cache/itinerary/itineraries.h"
#include "cache/leases.h"
#include "cache/tier.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

// The tier that other daemons write to as well. All are null without one.
struct SharedTier {
  // Fails only for a wrong setting: one that cannot be reached is tried again with each use.
  // `damage_total` must outlive it.
  static absl::StatusOr<SharedTier> Open(const v1::Layers& setting, const Seal& seal,
                                         std::atomic<uint64_t>& damage_total);
  // The ways to name one, as a part of a sentence.
  static std::string Usage();

  // Returns once all that has been made so far is in the tier, and the tier remembers who needed
  // it. Returns false if that has got nowhere.
  bool Flush() const;

  // Each uses those before it. A copy must keep them all.
  std::shared_ptr<Tier> tier;
  std::shared_ptr<Leases> leases;
  std::shared_ptr<Errands> uploads;
  std::shared_ptr<Itineraries> itineraries;
};

}  // namespace cubind
