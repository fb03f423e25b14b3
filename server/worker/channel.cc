#include "server/worker/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace cubind::worker {
namespace {

constexpr int kWatchdogPeriodMs = 20;
constexpr uint64_t kLargestFrame = uint64_t{2} << 30;

struct alignas(cmsghdr) FdBuffer {
  char bytes[CMSG_SPACE(sizeof(int))];
};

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
  msghdr message{.msg_iov = parts, .msg_iovlen = 2};
  FdBuffer control{};
  if (fd >= 0) {
    message.msg_control = control.bytes;
    message.msg_controllen = sizeof control.bytes;
    auto* header = reinterpret_cast<cmsghdr*>(control.bytes);
    *header = {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header), &fd, sizeof fd);
  }
  while (parts[0].iov_len + parts[1].iov_len > 0) {
    ssize_t count = sendmsg(socket_.get(), &message, MSG_NOSIGNAL | (watchdog_ ? MSG_DONTWAIT : 0));
    if (count <= 0) {
      CUBIND_RETURN_IF_ERROR(Await(count, POLLOUT));
      continue;
    }
    message.msg_controllen = 0;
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
    iovec part{data + done, size - done};
    FdBuffer control{};
    msghdr message{.msg_iov = &part,
                   .msg_iovlen = 1,
                   .msg_control = control.bytes,
                   .msg_controllen = sizeof control.bytes};
    const ssize_t count =
        recvmsg(socket_.get(), &message, MSG_CMSG_CLOEXEC | (watchdog_ ? MSG_DONTWAIT : 0));
    if (count <= 0) {
      CUBIND_RETURN_IF_ERROR(Await(count, POLLIN));
      continue;
    }
    if (const cmsghdr* header = CMSG_FIRSTHDR(&message);
        header && header->cmsg_type == SCM_RIGHTS) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(header), sizeof fd);
      received_fd_ = UniqueFd(fd);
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
