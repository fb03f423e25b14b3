#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "server/config.h"
#include "server/request/tiers.h"

namespace cubind {

// The tiers that the flags ask for. It fails for wrong flags or files, but not for a shared cache
// that is down.
absl::StatusOr<std::unique_ptr<Tiers>> OpenTiers(const Config& config);

}  // namespace cubind
