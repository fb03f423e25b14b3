#pragma once

#include <functional>

#include "absl/status/statusor.h"
#include "server/request/service.h"

// The RPCs List, Show and Remove of cubind.proto.

namespace cubind {

// Stops at the first error of `send`.
absl::Status ListEntries(Service& service, Layers& layers, const v1::ListRequest& request,
                         const std::function<absl::Status(const v1::ListResponse&)>& send);
absl::StatusOr<v1::ShowResponse> ShowEntry(Service& service, Layers& layers,
                                           const v1::ShowRequest& request);
absl::StatusOr<v1::RemoveResponse> RemoveEntries(Layers& layers, const v1::RemoveRequest& request);

}  // namespace cubind
