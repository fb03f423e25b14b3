#pragma once

#include <memory>

#include "server/rpc/lifecycle.h"

namespace grpc {
class Service;
}

namespace cubind {

// gRPC's own health service would do, but it starts threads that poll for every call's events
// and hand them over, which costs each hit a switch of threads.
std::unique_ptr<grpc::Service> MakeHealthService(const Lifecycle& lifecycle);

}  // namespace cubind
