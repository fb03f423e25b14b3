#include "server/worker/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "base/plain/frame_socket.h"

namespace cubind::worker {
namespace {

constexpr int kWatchdogPeriodMs = 20;
constexpr uint64_t kLargestFrame = uint64_t{2} << 30;

}  // namespace

absl::StatusOr<std::pair<UniqueFd, UniqueFd>> Channel::MakeSocketPair() {
  int fds[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) != 0) {
    return ErrnoStatus(absl::StatusCode::kResourceExhausted, "cannot make a socket for a worker");
  }
  return std::pair(UniqueFd(fds[0]), UniqueFd(fds[1]));
}

absl::Status Channel::SendFrame(absl::string_view data, int fd) {
  uint64_t size = data.size();
  iovec parts[] = {{&size, sizeof size}, {const_cast<char*>(data.data()), data.size()}};
  while (parts[0].iov_len + parts[1].iov_len > 0) {
    ssize_t count = SendWithDescriptor(socket_.get(), parts, fd, watchdog_ ? MSG_DONTWAIT : 0);
    if (count <= 0) {
      CUBIND_RETURN_IF_ERROR(Await(count, POLLOUT));
      continue;
    }
    fd = -1;
    for (iovec& part : parts) {
      const size_t sent = std::min(part.iov_len, static_cast<size_t>(count));
      part = {static_cast<char*>(part.iov_base) + sent, part.iov_len - sent};
      count -= static_cast<ssize_t>(sent);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Channel::ReceiveFrame() {
  uint64_t size = 0;
  CUBIND_RETURN_IF_ERROR(ReceiveExactly(reinterpret_cast<char*>(&size), sizeof size));
  if (size > kLargestFrame) return absl::UnavailableError("a frame of more than 2 GiB");
  std::string data(size, '\0');
  CUBIND_RETURN_IF_ERROR(ReceiveExactly(data.data(), size));
  return data;
}

bool Channel::IsQuiet() const {
  pollfd wait{.fd = socket_.get(), .events = POLLIN};
  return poll(&wait, 1, 0) == 0;
}

absl::Status Channel::ReceiveExactly(char* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = ReceiveWithDescriptor(socket_.get(), {data + done, size - done},
                                                received_fd_, watchdog_ ? MSG_DONTWAIT : 0);
    if (count <= 0) {
      CUBIND_RETURN_IF_ERROR(Await(count, POLLIN));
      continue;
    }
    done += count;
  }
  return absl::OkStatus();
}

absl::Status Channel::Await(ssize_t result, short events) {
  if (result < 0 && errno == EINTR) return absl::OkStatus();
  if (result == 0 || errno != EAGAIN) return absl::UnavailableError("the other process is gone");
  pollfd wait{.fd = socket_.get(), .events = events};
  poll(&wait, 1, kWatchdogPeriodMs);
  return watchdog_();
}

}  // namespace cubind::worker
