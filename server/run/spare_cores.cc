#include "server/run/spare_cores.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "absl/time/clock.h"

namespace cubind {
namespace {

// That many hits within that time.
constexpr uint64_t kManyHits = 16;
constexpr int64_t kShortTimeNs = 50'000'000;
constexpr int64_t kHoldNs = 200'000'000;
constexpr int kCoresPerSpare = 8;

}  // namespace

void SpareCores::NoteHit() {
  if (++hits_ % kManyHits != 0) return;
  const int64_t now = absl::GetCurrentTimeNanos();
  if (now - last_check_ns_.exchange(now) < kShortTimeNs) wanted_until_ns_ = now + kHoldNs;
}

bool SpareCores::AreWanted() const { return absl::GetCurrentTimeNanos() < wanted_until_ns_; }

void SpareCores::Confine(pid_t worker, bool give_way) {
  cpu_set_t cores;
  if (sched_getaffinity(getpid(), sizeof cores, &cores) != 0) return;
  const int count = CPU_COUNT(&cores);
  const int kept = give_way ? std::max(count - std::max(count / kCoresPerSpare, 1), 1) : count;
  for (int core = CPU_SETSIZE - 1; CPU_COUNT(&cores) > kept; --core) CPU_CLR(core, &cores);
  sched_setaffinity(worker, sizeof cores, &cores);
}

}  // namespace cubind
