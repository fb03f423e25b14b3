#pragma once

#include <sys/types.h>

#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "base/plain/frame_socket.h"
#include "client/wire/message.h"

namespace cubind::agent {

// The agent's end of one conversation, for one thread. From each frame that it receives until the
// next that it sends, the guest hears twice a second that the agent is at work.
class Guest {
 public:
  // A guest may be stopped, as by Ctrl-Z, for any length of time. If it takes longer than this in
  // the middle of a frame, it does that one piece of work itself.
  static constexpr int kPatienceMs = 60'000;

  explicit Guest(int socket);
  Guest(const Guest&) = delete;
  ~Guest();

  pid_t process() const;
  // For a guest that is waiting, and so has nothing to say.
  bool is_gone() const;

  // Empty if the guest is gone.
  std::string Receive(int patience_ms = kPatienceMs);
  // The notices that are waiting go first.
  bool Send(std::string_view frame);
  void PassOnNotices();

  // Sends an order, and waits for the report however long the work takes. Calls `on_pause` once if
  // the guest stops making progress. Nothing if it is gone.
  template <typename Report>
  std::optional<Report> HaveDone(const auto& order, const std::function<void()>& on_pause) {
    if (!Send(Encode(order))) return std::nullopt;
    AwaitWork(on_pause);
    return Decode<Report>(Receive());
  }

 private:
  friend struct Heartbeats;

  void AwaitWork(const std::function<void()>& on_pause) const;

  const int socket_;
  // Held to write to the socket, and for `is_waiting_`.
  std::mutex mutex_;
  bool is_waiting_ = false;
};

}  // namespace cubind::agent
