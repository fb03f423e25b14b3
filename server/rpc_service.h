#pragma once

#include <memory>

#include "server/lifecycle.h"
#include "server/service.h"

namespace grpc {
class Service;
}

namespace cubind {

// The gRPC face of `service`, for one listener. Callers on a private listener are the daemon's
// own user, and so its administrators.
std::unique_ptr<grpc::Service> MakeRpcService(Service& service, Lifecycle& lifecycle,
                                              bool is_private);

}  // namespace cubind
