#include "base/plain/frame_socket.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>

namespace cubind {
namespace {

// A program's timers and profilers interrupt the wait, but must not prolong it.
bool AwaitReady(int socket, int16_t event, int patience_ms) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(patience_ms);
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    pollfd request{socket, event, 0};
    const int ready = poll(&request, 1,
                           patience_ms == kEndlessPatience
                               ? -1
                               : static_cast<int>(std::max<int64_t>(left.count(), 0)));
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

// Calls `move(offset, flags)`, a send or receive, until `size` bytes have moved.
bool Transfer(int socket, int16_t event, size_t size, int patience_ms, auto move) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = move(done, patience_ms == kEndlessPatience ? 0 : int{MSG_DONTWAIT});
    if (count > 0) {
      done += count;
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR) ||
               !AwaitReady(socket, event, patience_ms)) {
      return false;
    }
  }
  return true;
}

bool Receive(int socket, void* data, size_t size, int patience_ms) {
  return Transfer(socket, POLLIN, size, patience_ms, [&](size_t done, int flags) {
    return recv(socket, static_cast<char*>(data) + done, size - done, flags);
  });
}

}  // namespace

bool SendFrame(int socket, std::string_view frame, int patience_ms) {
  uint64_t size = frame.size();
  // In one call, so that the peer is woken once.
  const auto send_both = [&](size_t done, int flags) {
    const size_t of_size = std::min(done, sizeof size);
    const size_t of_frame = done - of_size;
    iovec parts[] = {{reinterpret_cast<char*>(&size) + of_size, sizeof size - of_size},
                     {const_cast<char*>(frame.data()) + of_frame, size - of_frame}};
    return SendWithDescriptor(socket, parts, -1, flags);
  };
  return size <= kMaxFrameSize &&
         Transfer(socket, POLLOUT, sizeof size + size, patience_ms, send_both);
}

std::optional<std::string> ReceiveFrame(int socket, int patience_ms) {
  uint64_t size = 0;
  if (!Receive(socket, &size, sizeof size, patience_ms) || size > kMaxFrameSize) {
    return std::nullopt;
  }
  std::string frame(size, '\0');
  if (!Receive(socket, frame.data(), size, patience_ms)) return std::nullopt;
  return frame;
}

ssize_t SendWithDescriptor(int socket, std::span<iovec> parts, int fd, int flags) {
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {};
  msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  if (fd >= 0) {
    const cmsghdr rights{CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(control, &rights, sizeof rights);
    std::memcpy(control + CMSG_LEN(0), &fd, sizeof fd);
    message.msg_control = control;
    message.msg_controllen = sizeof control;
  }
  return sendmsg(socket, &message, flags | MSG_NOSIGNAL);
}

ssize_t ReceiveWithDescriptor(int socket, iovec part, UniqueFd& received, int flags) {
  int fd = -1;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {};
  msghdr message{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  const ssize_t count = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
  const cmsghdr* rights = count > 0 ? CMSG_FIRSTHDR(&message) : nullptr;
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    received = UniqueFd(fd);
  }
  return count;
}

}  // namespace cubind
