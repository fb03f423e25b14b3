#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "client/guest/library/agent_process.h"
#include "client/wire/agent_line.h"
#include "client/wire/library_messages.h"

namespace cubind {

// A failure that says nothing about the service's other requests.
struct DeclinedRequest : Error {
  explicit DeclinedRequest(const std::string& message) : Error(ErrorCode::kUnavailable, message) {}
};

// One Client's way to the service, through the agent. Each request in flight has a socket of its
// own, so none waits for another. Thread-safe.
class AgentSession {
 public:
  AgentSession(const Settings& settings, std::vector<std::string> library_folders);

  // Throws kUnavailable if the agent or the server cannot be reached, or DeclinedRequest.
  std::vector<Built> Build(const Order& order, const Work& work);

 private:
  struct Line {
    std::shared_ptr<AgentProcess> agent;
    AgentLine end{UniqueFd()};
  };

  // Nothing if the agent has ended.
  std::optional<LibraryReply> Exchange(const Order& order, const Work& work);
  Line TakeLine();

  const std::string greeting_;
  const std::vector<std::string> library_folders_;

  std::mutex mutex_;
  std::shared_ptr<AgentProcess> agent_;
  std::vector<Line> idle_;
};

}  // namespace cubind
