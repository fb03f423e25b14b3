#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/plain/files.h"

// How cubind's processes talk over a Unix socket: in frames, each after its length.
namespace cubind {

inline constexpr uint64_t kMaxFrameSize = uint64_t{1} << 30;
inline constexpr int kEndlessPatience = -1;

// Both fail when the peer is gone, or makes no progress for `patience_ms`. SendFrame does not
// allocate, and never raises SIGPIPE.
bool SendFrame(int socket, std::string_view frame, int patience_ms);
std::optional<std::string> ReceiveFrame(int socket, int patience_ms);

// As sendmsg and recvmsg, with a descriptor that travels with the first byte. `fd` may be -1, and
// `received` is left alone if none comes. SendWithDescriptor never raises SIGPIPE.
ssize_t SendWithDescriptor(int socket, std::span<iovec> parts, int fd, int flags = 0);
ssize_t ReceiveWithDescriptor(int socket, iovec part, UniqueFd& received, int flags = 0);

}  // namespace cubind
