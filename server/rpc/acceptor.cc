#include "server/rpc/acceptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/status.h"

namespace cubind {
namespace {

// For sandboxes in which shutdown does not end a poll.
constexpr int kPollPeriodMs = 1'000;
constexpr absl::Duration kRetryPeriod = absl::Milliseconds(20);
constexpr absl::Duration kWarningPeriod = absl::Minutes(1);

int BeyondTheReserve(const UniqueFd& fd) {
  return fcntl(fd.get(), F_DUPFD_CLOEXEC, ReservedDescriptors());
}

}  // namespace

int ReservedDescriptors() { return std::min(getdtablesize() / 2, 1024); }

absl::Status CheckRoomForClient() {
  if (UniqueFd(BeyondTheReserve(UniqueFd(eventfd(0, EFD_CLOEXEC)))).valid())
    return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "out of descriptors for new clients, with a limit of ", getdtablesize(), " (ulimit -n)"));
}

Acceptor::Acceptor(std::vector<UniqueFd> listeners, Taker take)
    : listeners_(std::move(listeners)),
      take_(std::move(take)),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

Acceptor::~Acceptor() {
  thread_.request_stop();
  // This refuses newcomers, and ends the thread's poll.
  for (const UniqueFd& listener : listeners_) shutdown(listener.get(), SHUT_RDWR);
}

void Acceptor::Run(const std::stop_token& stop) {
  std::vector<pollfd> events;
  for (const UniqueFd& listener : listeners_) events.push_back({listener.get(), POLLIN});
  absl::Time next_warning = absl::InfinitePast();
  while (!stop.stop_requested()) {
    poll(events.data(), events.size(), kPollPeriodMs);
    for (const pollfd& event : events) {
      if (event.revents == 0 || stop.stop_requested()) continue;
      const absl::Status status = AcceptOne(event.fd);
      if (status.ok()) continue;
      if (absl::Now() > next_warning) {
        LogWarning(absl::StrCat(status.message(), "; new clients wait"));
        next_warning = absl::Now() + kWarningPeriod;
      }
      absl::SleepFor(kRetryPeriod);
    }
  }
}

absl::Status Acceptor::AcceptOne(int listener) {
  CUBIND_RETURN_IF_ERROR(CheckRoomForClient());
  const UniqueFd accepted(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (const int connection = accepted.valid() ? BeyondTheReserve(accepted) : -1; connection >= 0) {
    take_(listener, connection);
  } else if (errno != EAGAIN && errno != ECONNABORTED) {
    return ErrnoStatus(absl::StatusCode::kResourceExhausted, "cannot accept a client");
  }
  return absl::OkStatus();
}

}  // namespace cubind
