#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "base/os/file.h"

namespace cubind {

// Accepts connections on a thread of its own. gRPC 1.51 would never accept again after it once
// ran out of descriptors, and would let a crowd take those that the cache and the workers need.
//
// So clients get only the higher descriptors. While none is free, newcomers wait in the backlog.
class Acceptor {
 public:
  // Is given a connection that does not block, and must close it.
  using Taker = std::function<void(int listener, int connection)>;

  Acceptor(std::vector<UniqueFd> listeners, Taker take);
  ~Acceptor();

 private:
  void Run(const std::stop_token& stop);
  absl::Status AcceptOne(int listener);

  const std::vector<UniqueFd> listeners_;
  const Taker take_;
  std::jthread thread_;
};

// How many descriptors no client can take.
int ReservedDescriptors();

// Fails with RESOURCE_EXHAUSTED while no new client can be accepted.
absl::Status CheckRoomForClient();

}  // namespace cubind
