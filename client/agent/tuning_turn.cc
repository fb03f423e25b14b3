#include "client/agent/tuning_turn.h"

#include <sched.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <optional>

#include "absl/time/clock.h"
#include "base/os/control_groups.h"
#include "client/agent/memory_turn.h"
#include "client/agent/turn_file.h"

namespace cubind::agent {
namespace {

// The bytes of the file: two for the phases, one for each core, and the rest for claims.
constexpr off_t kCompilingByte = 0;
constexpr off_t kTimingByte = 1;
constexpr off_t kFirstCoreByte = 2;
constexpr off_t kFirstClaimByte = kFirstCoreByte + CPU_SETSIZE;

// Enough for ranks that go in step. Among unrelated programs somebody is nearly always timing.
constexpr absl::Duration kWaitForTimings = absl::Milliseconds(500);
constexpr absl::Duration kWaitForCompiles = absl::Seconds(10);
constexpr absl::Duration kWaitForCore = absl::Seconds(30);
// A copy of the program cannot tell its own peak from what it inherited, so this stands in.
constexpr uint64_t kMemoryOfCandidate = uint64_t{768} << 20;

bool AwaitTurn(const Guest& guest, absl::Duration limit, const std::function<bool()>& has_come) {
  const absl::Time end = absl::Now() + limit;
  while (!has_come()) {
    if (guest.is_gone() || absl::Now() > end) return false;
    absl::SleepFor(absl::Milliseconds(10));
  }
  return true;
}

// It locks before it looks, as one who times does, so that the two cannot miss each other.
bool TryToCompile(int file) {
  if (IsLocked(file, kTimingByte) || !SetLock(file, kCompilingByte, F_RDLCK)) return false;
  if (!IsLocked(file, kTimingByte)) return true;
  SetLock(file, kCompilingByte, F_UNLCK);
  return false;
}

bool TryToTakeCore(int file, pid_t process) {
  static const double quota = GroupLimits::OfThisProcess().cores;
  cpu_set_t allowed;
  if (sched_getaffinity(process, sizeof allowed, &allowed) != 0) return false;
  const bool is_beside_timing = IsLocked(file, kTimingByte) && !IsLocked(file, kCompilingByte);
  const double cores = std::min<double>(CPU_COUNT(&allowed), quota) / (is_beside_timing ? 2 : 1);
  for (int core = 0, tried = 0; core < CPU_SETSIZE && tried < cores; ++core) {
    if (!CPU_ISSET(core, &allowed)) continue;
    if (SetLock(file, kFirstCoreByte + core, F_WRLCK)) return true;
    ++tried;
  }
  return false;
}

bool TryToClaim(int file, const std::string& claim) {
  uint32_t number = 0;
  std::memcpy(&number, Hasher().Field("claim", claim).Finish().view().data(), sizeof number);
  return SetLock(file, kFirstClaimByte + number, F_WRLCK);
}

}  // namespace

void GiveTurn(const TurnQuery& query, Guest& guest) {
  UniqueFd turns = OpenTurnFile("tuning");
  if (!turns.valid()) return;
  const int file = turns.get();
  std::optional<MemoryTurn> memory;
  bool is_granted = true;
  if (query.kind == TurnQuery::Kind::kCompiling) {
    AwaitTurn(guest, kWaitForTimings, [&] { return TryToCompile(file); });
  } else if (query.kind == TurnQuery::Kind::kTiming) {
    SetLock(file, kTimingByte, F_RDLCK);
    AwaitTurn(guest, kWaitForCompiles, [&] { return !IsLocked(file, kCompilingByte); });
  } else {
    const auto has_core = [&] {
      return TryToTakeCore(file, guest.process()) || query.kind == TurnQuery::Kind::kOwnCompile;
    };
    is_granted = TryToClaim(file, query.claim) && AwaitTurn(guest, kWaitForCore, has_core);
    if (is_granted) memory.emplace(kMemoryOfCandidate, [&] { return !guest.is_gone(); });
  }
  guest.HaveDone<Progress>(TurnAnswer{is_granted}, [&] {
    memory.reset();
    turns = UniqueFd();
  });
}

}  // namespace cubind::agent
