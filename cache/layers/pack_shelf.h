#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cache/tier.h"

namespace cubind {

// The read-only tiers at some paths: packs, folders of packs, and cache folders. Each is opened
// when it is first looked at, and again once it has changed. A path that hangs is left out until it
// answers. Thread-safe.
class PackShelf {
 public:
  struct Contents {
    std::vector<std::shared_ptr<Tier>> tiers;
    // Why something that is named is not among them.
    std::vector<std::string> problems;
  };

  struct Path {
    std::string name;
    // A cache folder never is.
    bool must_be_signed = false;
  };

  // `seal` is that of the packs; without one, only cache folders are opened. `damage_total` must
  // outlive every tier.
  PackShelf(const std::vector<Path>& paths, const std::optional<Seal>& seal,
            std::atomic<uint64_t>& damage_total);

  // What is there now. It costs a stat for each file.
  Contents Look();

 private:
  class Place;

  std::vector<std::shared_ptr<Place>> places_;
};

}  // namespace cubind
