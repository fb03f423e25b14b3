#pragma once

#include <functional>

#include "absl/status/statusor.h"
#include "server/request/service.h"

namespace cubind {

// The Import RPC of cubind.proto. `receive` gives the next message, or false at the end.
absl::StatusOr<v1::ImportResponse> ImportPack(
    Service& service, Layers& layers, const std::function<bool(v1::ImportRequest&)>& receive);

}  // namespace cubind
