#include "client/agent/memory_turn.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <tuple>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "base/os/control_groups.h"
#include "client/agent/turn_file.h"

namespace cubind::agent {
namespace {

// What is set aside for a kind of work that has not run yet. Too much only costs time.
constexpr double kFirstGuess = uint64_t{4} << 30;
// Beside its largest step, a call has a driver, a shell and the runner.
constexpr double kOtherSteps = 32 << 20;
constexpr double kMargin = 1.25;
constexpr absl::Duration kInterval = absl::Milliseconds(25);
constexpr absl::Duration kLongestWait = absl::Minutes(30);

// The file has the shares, and then the peaks. A lock on the first byte of a share says that it is
// held, and one on the first byte of the peaks guards the choice of a share.
struct Share {
  double bytes = 0;
  // What there was for all shares together. A compile grows into its share, so what is free at the
  // moment does not tell.
  double budget = 0;
};
struct Peak {
  uint64_t kind = 0;
  uint64_t bytes = 0;
};
constexpr off_t kShares = 512;
constexpr off_t kPeaks = 4096;
constexpr off_t kStartOfPeaks = kShares * sizeof(Share);

off_t PlaceOfPeak(uint64_t kind) {
  return static_cast<off_t>(kStartOfPeaks + kind % kPeaks * sizeof(Peak));
}

}  // namespace

MemoryTurn::MemoryTurn(const Digest& kind, const std::function<bool()>& is_wanted) {
  std::memcpy(&kind_, kind.view().data(), sizeof kind_);
  Enter(is_wanted);
}

MemoryTurn::MemoryTurn(uint64_t peak, const std::function<bool()>& is_wanted) : known_peak_(peak) {
  Enter(is_wanted);
}

void MemoryTurn::Enter(const std::function<bool()>& is_wanted) {
  file_ = OpenTurnFile("memory");
  const absl::Time start = absl::Now();
  while (file_.valid() && !TryToEnter() && is_wanted() && absl::Now() - start < kLongestWait) {
    absl::SleepFor(kInterval + std::min((absl::Now() - start) / 50, 10 * kInterval));
  }
}

bool MemoryTurn::TryToEnter() const {
  const int file = file_.get();
  if (!SetLock(file, kStartOfPeaks, F_WRLCK)) return errno != EAGAIN && errno != EACCES;
  const absl::Cleanup unlock = [&] { SetLock(file, kStartOfPeaks, F_UNLCK); };
  const double peak = static_cast<double>(known_peak_ > 0 ? known_peak_ : EarlierPeak());
  const double free = FreeMemory();
  Share own{peak > 0 ? peak * kMargin + kOtherSteps : kFirstGuess, free};
  double taken = 0;
  off_t vacant = -1;
  for (off_t place = 0; place < kStartOfPeaks; place += sizeof(Share)) {
    Share other;
    const bool was_used = pread(file, &other, sizeof other, place) > 0 && other.bytes > 0;
    if (was_used && IsLocked(file, place)) {
      taken += other.bytes;
      own.budget = std::max(own.budget, other.budget);
    } else {
      if (vacant < 0) vacant = place;
      if (!was_used) break;
    }
  }
  if (taken > 0 && own.bytes > std::min(free, own.budget - taken)) return false;
  if (vacant >= 0 && pwrite(file, &own, sizeof own, vacant) > 0) SetLock(file, vacant, F_WRLCK);
  return true;
}

uint64_t MemoryTurn::EarlierPeak() const {
  Peak peak;
  const bool is_read = pread(file_.get(), &peak, sizeof peak, PlaceOfPeak(kind_)) > 0;
  return is_read && peak.kind == kind_ ? peak.bytes : 0;
}

// The largest counts, and fades as smaller ones follow.
void MemoryTurn::NotePeak(uint64_t bytes) const {
  const Peak peak{kind_, std::max(bytes, EarlierPeak() / 64 * 63)};
  if (bytes > 0) std::ignore = pwrite(file_.get(), &peak, sizeof peak, PlaceOfPeak(kind_));
}

}  // namespace cubind::agent
