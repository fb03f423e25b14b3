#pragma once

#include <memory>

#include "server/lifecycle.h"
#include "server/security.h"
#include "server/service.h"

namespace grpc {
class Service;
}

namespace cubind {

// The gRPC face of `service`, for one listener.
std::unique_ptr<grpc::Service> MakeRpcService(Service& service, Lifecycle& lifecycle, Gate& gate);

}  // namespace cubind
