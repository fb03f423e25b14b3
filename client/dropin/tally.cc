#include "client/dropin/tally.h"

#include <unistd.h>

#include <atomic>
#include <chrono>

#include "base/os/environment.h"
#include "base/plain/coder.h"
#include "client/dropin/frames.h"

namespace cubind::dropin {

bool Fields(Is<Tally> auto& tally, auto& coder) {
  return coder(tally.kind, tally.name, tally.reason, tally.microseconds_saved);
}

namespace {

using Clock = std::chrono::steady_clock;

// Changes with the format: the sender may be of another release.
constexpr uint32_t kTallyFormat = 0xcb1d7a01;
constexpr std::chrono::milliseconds kPatience(3000);
constexpr std::chrono::seconds kRest(60);

// Until when a helper that fell silent is not waited for.
constinit std::atomic<Clock::time_point> resting_until = Clock::time_point::min();

}  // namespace

std::optional<Tally> DecodeTally(std::string_view frame) {
  uint32_t format = 0;
  Tally tally;
  if (!DecodeFields(frame, format, tally) || format != kTallyFormat ||
      tally.kind > Tally::Kind::kLast) {
    return std::nullopt;
  }
  return tally;
}

std::string CountingRun() {
  return Environment(kSummaryVariable).empty() ? "" : Environment(kSocketVariable);
}

void TellRun(const std::string& run, const Tally& tally) {
  if (run.empty()) return;
  const std::string frame = EncodeFields(kTallyFormat, tally);
  const SocketAddress helper(run);
  const int line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (line < 0) return;
  const Clock::time_point start = Clock::now();
  const int patience_ms = start < resting_until.load() ? 0 : static_cast<int>(kPatience.count());
  if (connect(line, helper.get(), helper.size) == 0 && PeerOfSameUser(line) &&
      SendFrame(line, frame, patience_ms)) {
    ReceiveFrame(line, patience_ms);  // The helper answers by hanging up.
  }
  close(line);
  if (Clock::now() - start >= kPatience) resting_until = Clock::now() + kRest;
}

}  // namespace cubind::dropin
