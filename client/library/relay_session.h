#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "client/library/relay_process.h"
#include "client/library/relay_protocol.h"

namespace cubind {

// A failure that says nothing about the service's other requests.
struct DeclinedRequest : Error {
  explicit DeclinedRequest(const std::string& message) : Error(ErrorCode::kUnavailable, message) {}
};

// One Client's way to the service, through the relay. Each request in flight has a socket of its
// own, so none waits for another. Thread-safe.
class RelaySession {
 public:
  RelaySession(const ClientOptions& options, std::vector<std::string> library_folders);

  // Throws kUnavailable if the relay or the server cannot be reached, or DeclinedRequest.
  std::vector<Built> Build(const Order& order, const Work& work);

 private:
  struct Line {
    std::shared_ptr<RelayProcess> relay;
    std::unique_ptr<Socket> socket;
  };

  // Nothing if the relay has ended.
  std::optional<RelayReply> Exchange(const Order& order, const Work& work);
  Line TakeLine();

  const std::string greeting_;
  const std::vector<std::string> library_folders_;

  std::mutex mutex_;
  std::shared_ptr<RelayProcess> relay_;
  std::vector<Line> idle_;
};

}  // namespace cubind
