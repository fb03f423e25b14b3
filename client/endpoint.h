#pragma once

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/net/address.h"
#include "base/net/socket_path.h"

namespace cubind {

// One server: its address as the user wrote it, and one IP address of its host.
struct Endpoint {
  Endpoint(Address address, std::string ip = "") : address(std::move(address)), ip(std::move(ip)) {}
  bool operator==(const Endpoint&) const = default;

  // "cannot reach the server at ...".
  std::string Unreachable() const;
  // For a Unix socket. Fails unless a server listens there.
  absl::StatusOr<SocketPath> ListeningSocket() const;

  Address address;
  std::string ip;  // Empty for a Unix socket.
};

}  // namespace cubind
