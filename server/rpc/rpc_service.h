#pragma once

#include <memory>
#include <string>

#include "server/request/service.h"
#include "server/rpc/lifecycle.h"
#include "server/rpc/security.h"

namespace grpc {
class Service;
}

namespace cubind {

// What base/net/daemon_mark.h describes.
std::string MarkOf(const Config& config);

// The gRPC face of `service`, for one listener.
std::unique_ptr<grpc::Service> MakeRpcService(Service& service, Lifecycle& lifecycle, Gate& gate);

}  // namespace cubind
