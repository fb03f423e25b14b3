#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/address.h"
#include "base/socket_path.h"
#include "client/settings.h"

namespace grpc {
class Channel;
}

namespace cubind {

// One server: its address as the user wrote it, and one IP address of its host.
struct Endpoint {
  Endpoint(Address address, std::string ip = "") : address(std::move(address)), ip(std::move(ip)) {}
  bool operator==(const Endpoint&) const = default;

  // "cannot reach the server at ...".
  std::string Unreachable() const;

  Address address;
  std::string ip;  // Empty for a Unix socket.
};

// A gRPC channel to one server, and the caller's credentials for it. It connects on first use.
struct Channel {
  static absl::StatusOr<Channel> Open(const Endpoint& endpoint, const Settings& settings);
  // Whether this is a child forked after a channel was opened, where gRPC would hang. No channel
  // may be opened, called or destroyed there.
  static bool IsForkedChild();

  // The value of the metadata `authorization`, or empty.
  std::string authorization;
  std::optional<SocketPath> socket;
  std::shared_ptr<grpc::Channel> grpc;
};

// gRPC's reason for a failed connection, without its preamble, and with the likely cure.
std::string WhyNotConnected(const Address& address, absl::string_view reason);

}  // namespace cubind
