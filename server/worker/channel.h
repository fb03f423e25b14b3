#pragma once

#include <functional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/message.h"
#include "base/os/file.h"
#include "base/status.h"

namespace cubind::worker {

// Length-prefixed frames over one end of a socket pair. When the other end is gone, calls fail
// with UNAVAILABLE.
class Channel {
 public:
  // Called every few milliseconds of waiting. Its error ends the wait.
  using Watchdog = std::function<absl::Status()>;

  static absl::StatusOr<std::pair<UniqueFd, UniqueFd>> MakeSocketPair();

  explicit Channel(UniqueFd socket) : socket_(std::move(socket)) {}

  void set_watchdog(Watchdog watchdog) { watchdog_ = std::move(watchdog); }

  // `fd`, if any, travels with the frame.
  absl::Status SendFrame(absl::string_view data, int fd = -1);
  absl::StatusOr<std::string> ReceiveFrame();
  // The descriptor that came with the latest frame that had one.
  UniqueFd TakeFd() { return std::move(received_fd_); }

  template <typename Message>
  absl::Status Send(const Message& message, int fd = -1) {
    return SendFrame(message.SerializeAsString(), fd);
  }

  template <typename Message>
  absl::StatusOr<Message> Receive() {
    CUBIND_ASSIGN_OR_RETURN(const std::string frame, ReceiveFrame());
    if (auto message = ParseMessage<Message>(frame)) return *std::move(message);
    return absl::UnavailableError("a garbled message");
  }

  // Whether the other end is still there, and has said nothing unasked.
  bool IsQuiet() const;

 private:
  absl::Status ReceiveExactly(char* data, size_t size);
  // Decides what follows a send or receive that moved nothing.
  absl::Status Await(ssize_t result, short events);

  UniqueFd socket_;
  UniqueFd received_fd_;
  Watchdog watchdog_;
};

// How the worker names a link's input, since the user's name for it is not part of the key.
inline std::string FragmentPlaceholder(size_t position) {
  return absl::StrCat("@fragment", position, "@");
}

}  // namespace cubind::worker
