#pragma once

#include <optional>

#include "cache/layers/layers.h"
#include "cubind/v1/cubind.pb.h"
#include "server/request/service.h"

namespace cubind {

// Says how each of the latest misses differed from its nearest entry. With an `owner`, as in
// Caller::Terms, it takes only that client's misses, and quotes nothing of other clients' entries.
v1::ExplainResponse Explain(Service& service, Layers& layers, const v1::ExplainRequest& request,
                            const std::optional<Digest>& owner);

}  // namespace cubind
