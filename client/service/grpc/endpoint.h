#pragma once

#include <string>
#include <utility>

#include "base/net/address.h"
#include "base/net/socket_path.h"
#include "base/status.h"

namespace cubind {

// One server: its address as the user wrote it, and one IP address of its host.
struct Endpoint {
  Endpoint(Address address, std::string ip = "") : address(std::move(address)), ip(std::move(ip)) {}
  bool operator==(const Endpoint&) const = default;

  std::string Unreachable() const {
    return absl::StrCat("cannot reach the server at ", address.ToString(),
                        ip.empty() || ip == address.host ? "" : " (" + ip + ")");
  }

  // For a Unix socket. Fails unless a server listens there.
  absl::StatusOr<SocketPath> ListeningSocket() const {
    absl::StatusOr<SocketPath> opened = SocketPath::Open(address.path);
    const absl::Status status = opened.ok() ? opened->Probe().status() : opened.status();
    if (!status.ok()) return WithContext(status, Unreachable());
    return opened;
  }

  Address address;
  std::string ip;  // Empty for a Unix socket.
};

}  // namespace cubind
