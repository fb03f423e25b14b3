#pragma once

#include "absl/status/statusor.h"
#include "server/request/service.h"

// The RPCs of these names in cubind.proto.

namespace cubind {

v1::Stats GetStats(Service& service);
absl::StatusOr<v1::Description> Describe(Service& service, Layers& layers,
                                         const v1::DescribeRequest& request);
absl::StatusOr<v1::ClearResponse> Clear(Service& service, Layers& layers);

}  // namespace cubind
