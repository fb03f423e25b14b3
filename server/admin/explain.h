#pragma once

#include "cache/layers/layers.h"
#include "cubind/v1/cubind.pb.h"
#include "server/request/service.h"

namespace cubind {

// Says how each of the latest misses differed from its nearest entry.
v1::ExplainResponse Explain(Service& service, Layers& layers, const v1::ExplainRequest& request);

}  // namespace cubind
