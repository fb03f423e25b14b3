#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "server/request/service.h"

namespace cubind {

struct Rebuilt {
  v1::Origin origin = v1::ORIGIN_UNSPECIFIED;
  // As WarmProgress.toolchain_change in cubind.proto.
  std::string toolchain_change;
};

// Builds a stored recipe again for `target`, with the toolchain that `request` asks for, yielding
// to live requests. Code that does not build is a status too.
absl::StatusOr<Rebuilt> Rebuild(Service& service, const std::shared_ptr<Layers>& layers,
                                const Tool& tool, const records::Recipe& recipe, const Arch& target,
                                const v1::WarmRequest& request,
                                const std::function<bool()>& is_cancelled);

}  // namespace cubind
