#include "client/service/lookup_line.h"

#include <unistd.h>

#include <utility>

#include "absl/time/clock.h"
#include "base/plain/frame_socket.h"

namespace cubind {
namespace {

constexpr int kPatienceMs = 500;
// The daemon closes a connection that is idle for twice as long.
constexpr absl::Duration kMaxIdleTime = absl::Seconds(1);
constexpr absl::Duration kRestAfterSilence = absl::Seconds(10);

}  // namespace

std::optional<LookupLine::Reply> LookupLine::Ask(const v1::BuildRequest& request) {
  std::optional<Open> open = Take();
  if (!open) return std::nullopt;
  const absl::Time start = absl::Now();
  const auto receive = [&] { return ReceiveFrame(open->socket.get(), kPatienceMs); };
  const bool is_sent = SendFrame(open->socket.get(), request.SerializeAsString(), kPatienceMs);
  if (is_sent && open->mark.empty()) open->mark = receive().value_or("");
  const std::optional<std::string> frame =
      is_sent && !open->mark.empty() ? receive() : std::nullopt;
  Reply reply{.mark = open->mark};
  const bool is_answered = frame && reply.response.ParseFromString(*frame);

  open->last_use = absl::Now();
  const absl::MutexLock lock(&mutex_);
  if (is_answered) {
    idle_.push_back(*std::move(open));
    return reply;
  }
  if (open->last_use - start >= absl::Milliseconds(kPatienceMs)) {
    next_try_ = open->last_use + kRestAfterSilence;
  }
  return std::nullopt;
}

std::optional<LookupLine::Open> LookupLine::Take() {
  {
    const absl::Time now = absl::Now();
    const absl::MutexLock lock(&mutex_);
    if (now < next_try_) return std::nullopt;
    std::erase_if(idle_, [&](const Open& open) { return now - open.last_use > kMaxIdleTime; });
    if (!idle_.empty()) {
      Open open = std::move(idle_.back());
      idle_.pop_back();
      return open;
    }
  }
  absl::StatusOr<std::pair<UniqueFd, ucred>> connected = socket_.Connect();
  if (!connected.ok() || connected->second.uid != geteuid() ||
      !SendFrame(connected->first.get(), layers_, kPatienceMs)) {
    return std::nullopt;
  }
  return Open{std::move(connected->first)};
}

}  // namespace cubind
