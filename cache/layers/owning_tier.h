#pragma once

#include <memory>
#include <utility>

#include "cache/tier.h"

namespace cubind {

// A tier that keeps its store alive.
inline std::shared_ptr<Tier> MakeOwningTier(std::shared_ptr<Store> store, Seal seal,
                                            Tier::Traits traits) {
  auto* tier = new Tier(*store, std::move(seal), std::move(traits));
  return {tier, [store = std::move(store)](const Tier* done) { delete done; }};
}

}  // namespace cubind
