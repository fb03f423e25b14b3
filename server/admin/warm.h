#pragma once

#include <functional>

#include "absl/status/status.h"
#include "server/request/service.h"

namespace cubind {

// Builds the cache's recipes again, as the Warm RPC describes. `report` is called by one thread
// at a time. It stops when `is_cancelled`.
absl::Status Warm(Service& service, const std::shared_ptr<Layers>& layers,
                  const v1::WarmRequest& request,
                  const std::function<void(const v1::WarmProgress&)>& report,
                  const std::function<bool()>& is_cancelled);

}  // namespace cubind
