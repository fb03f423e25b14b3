#pragma once

#include <atomic>

namespace cubind {

// A number, never 0, that differs from that of each process that this one was forked from.
// Unlike getpid, it costs no system call.
int ForkGeneration();

// Ties locks, threads and handles to the process that first used them. A forked child has copies
// of the locks but not the threads that would release them, so it must ask before touching any.
class ProcessClaim {
 public:
  // Returns false if an ancestor of this process made the claim.
  bool Claim() {
    int unclaimed = 0;
    if (owner_.load() == 0) owner_.compare_exchange_strong(unclaimed, ForkGeneration());
    return !inherited();
  }

  bool inherited() const {
    const int owner = owner_.load();
    return owner != 0 && owner != ForkGeneration();
  }

 private:
  std::atomic<int> owner_ = 0;
};

}  // namespace cubind
