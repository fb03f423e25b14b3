#include "client/wire/agent_line.h"

#include <atomic>
#include <chrono>
#include <cstdio>

namespace cubind {
namespace {

using LineClock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kLongestSilence(4000);
constexpr std::chrono::seconds kRestAfterSilence(60);

constinit std::atomic<LineClock::time_point> resting_until = LineClock::time_point::min();

}  // namespace

AgentLine::AgentLine(const SocketAddress& run)
    : socket_(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)),
      patience_ms_(LineClock::now() < resting_until.load() ? 0 : kLongestSilence.count()) {
  if (connect(socket(), run.get(), run.size) != 0 || !PeerOfSameUser(socket())) socket_ = {};
}

// An agent that is left alone still gets it, and counts it if it comes back to life.
void AgentLine::Tell(const SocketAddress& run, const Tally& tally) {
  AgentLine(run).Exchange(Encode(tally));
}

std::string AgentLine::Exchange(std::string_view frame) const {
  LineClock::time_point last_heard = LineClock::now();
  if (SendFrame(socket(), frame, patience_ms_)) {
    while (std::optional<std::string> answer = ReceiveFrame(socket(), patience_ms_)) {
      const std::optional<Progress> progress = Decode<Progress>(*answer);
      if (!progress) return *std::move(answer);
      if (!progress->notices.empty()) dprintf(STDERR_FILENO, "%s", progress->notices.c_str());
      last_heard = LineClock::now();
    }
  }
  if (patience_ms_ > 0 && LineClock::now() - last_heard >= kLongestSilence) {
    resting_until = LineClock::now() + kRestAfterSilence;
  }
  return "";
}

}  // namespace cubind
