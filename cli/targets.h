#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/cuda/arch.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind::cli {

// Reads the values of --arch, each a list. A repeated target counts once. "native" is this
// machine's GPU, and limits `toolchain` to what its driver can load.
absl::StatusOr<std::vector<Arch>> ParseTargets(const std::vector<std::string>& lists,
                                               v1::ToolchainChoice& toolchain);

}  // namespace cubind::cli
