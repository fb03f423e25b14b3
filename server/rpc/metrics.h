#pragma once

#include <string>

#include "server/request/service.h"

namespace cubind {

// The service's state in Prometheus's text format. No label holds a client's text.
std::string RenderMetrics(Service& service);

}  // namespace cubind
