#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace cubind {

// Where a pack's bytes go, and where they come from, in order. A call that is repeated starts at
// offset 0 again. A source gives 1 MiB at a time, less at its end, and then nothing.
using PackSink = std::function<absl::Status(uint64_t offset, absl::string_view bytes)>;
using PackSource = std::function<absl::StatusOr<std::string>(uint64_t offset)>;

}  // namespace cubind
