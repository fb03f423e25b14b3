#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/net/address.h"
#include "base/os/file.h"

namespace cubind {

// Both give sockets that do not block, and replace a port of 0 with the one that the system chose.

// Listens on one IP address.
absl::StatusOr<UniqueFd> ListenOnIp(const std::string& ip, int& port);

// Listens on each address of the host that this machine has. 0.0.0.0 means those of IPv6 too.
absl::StatusOr<std::vector<UniqueFd>> ListenOnHost(Address& address);

}  // namespace cubind
