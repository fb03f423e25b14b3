#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// How code in a user's program talks to a helper process: frames, each after its length.
namespace cubind {

inline constexpr uint64_t kMaxFrameSize = uint64_t{1} << 30;
inline constexpr int kEndlessPatience = -1;

// Both fail when the peer is gone, or makes no progress for `patience_ms`. SendFrame does not
// allocate, and never raises SIGPIPE.
bool SendFrame(int socket, std::string_view frame, int patience_ms);
std::optional<std::string> ReceiveFrame(int socket, int patience_ms);

// Equal in two processes when a path means the same file to both.
std::string FileSystemView();

}  // namespace cubind
