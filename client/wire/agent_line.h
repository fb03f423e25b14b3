#pragma once

#include <optional>
#include <string>

#include "base/plain/frame_socket.h"
#include "client/wire/message.h"
#include "client/wire/run.h"
#include "client/wire/tally.h"

namespace cubind {

// A guest's end of one conversation with its agent.
class AgentLine {
 public:
  // To the agent of a run. One that keeps silent for 4 s is given up, and left alone for a minute.
  explicit AgentLine(const SocketAddress& run);
  // To an agent that is waited for as long as it lives.
  explicit AgentLine(UniqueFd socket) : socket_(std::move(socket)) {}

  // Returns once that run has counted it, so that it is not lost if the program ends next.
  static void Tell(const SocketAddress& run, const Tally& tally);

  // Nothing if the agent hangs up, is given up, or says something else.
  template <typename Answer>
  std::optional<Answer> Ask(const auto& message) const {
    return patience_ms_ == 0 ? std::nullopt : Decode<Answer>(Exchange(Encode(message)));
  }
  // Returns the first frame that is no Progress, or "".
  std::string Exchange(std::string_view frame) const;

  int socket() const { return socket_.get(); }

 private:
  UniqueFd socket_;
  int patience_ms_ = kEndlessPatience;
};

}  // namespace cubind
