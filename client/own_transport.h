#pragma once

#include <memory>
#include <string>

#include "base/net/address.h"
#include "base/net/socket_path.h"
#include "client/transport.h"

namespace cubind {

// The transport to the user's own daemon, which listens on `socket`. Look-ups take the LookupLine,
// and gRPC starts with the first call that needs it.
std::unique_ptr<Transport> MakeOwnTransport(const Address& address, SocketPath socket,
                                            std::string client_name, std::string layers);

}  // namespace cubind
