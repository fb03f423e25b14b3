#pragma once

#include <cstdint>
#include <functional>

#include "base/digest.h"
#include "base/plain/files.h"

namespace cubind::agent {

// One miss's share of the memory, which lasts as long as this does. The agents of one cache folder
// on one host keep the shares in a file, each under a lock that ends with its holder. So compiles
// queue where they would have been killed. Without that file nobody waits.
class MemoryTurn {
 public:
  // Waits until the memory is free that work of this kind took before, nobody else has a share, or
  // `is_wanted` no longer holds.
  MemoryTurn(const Digest& kind, const std::function<bool()>& is_wanted);
  // For work whose peak is known.
  MemoryTurn(uint64_t peak, const std::function<bool()>& is_wanted);

  void NotePeak(uint64_t bytes) const;
  // Lets the others go on, as for work that has stopped.
  void End() { file_ = UniqueFd(); }

 private:
  void Enter(const std::function<bool()>& is_wanted);
  bool TryToEnter() const;
  uint64_t EarlierPeak() const;

  uint64_t kind_ = 0;
  uint64_t known_peak_ = 0;
  UniqueFd file_;
};

}  // namespace cubind::agent
