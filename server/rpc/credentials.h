#pragma once

#include <memory>

#include "server/rpc/security.h"

namespace grpc {
class ServerCredentials;
}

namespace cubind {

// What a listener asks of connections and calls. With TLS, each new connection gets the files as
// they are then, or the last ones that were sound. A call that `gate` does not admit is refused
// before its request is read, whichever service it is for: health and reflection too. The result
// and the arguments must outlive the server, and one thread must hand it all its connections.
std::shared_ptr<grpc::ServerCredentials> MakeCredentials(const Security& security, bool uses_tls,
                                                         Gate& gate);

}  // namespace cubind
