#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>

namespace cubind {

// Keeps workers off a few cores while hits come thick and fast. With a worker on every core, a hit
// would now and then wait for the kernel's next tick. A lower priority for the workers would do as
// much, but could not be raised again, and a busy program would starve its own compiles.
// Thread-safe.
class SpareCores {
 public:
  void NoteHit();
  bool AreWanted() const;

  // Lets the process run on the daemon's cores, but for the spare ones if it has to `give_way`.
  static void Confine(pid_t worker, bool give_way);

 private:
  std::atomic<uint64_t> hits_ = 0;
  std::atomic<int64_t> last_check_ns_ = 0;
  std::atomic<int64_t> wanted_until_ns_ = 0;
};

}  // namespace cubind
