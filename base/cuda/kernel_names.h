#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cubind {

// The kernels that the start of a text in CUDA C++ or PTX seems to define, in order.
std::vector<absl::string_view> KernelsIn(absl::string_view text);

// The first of those as its author wrote it, such as "scale", or "" if there is none.
std::string FirstKernelIn(absl::string_view text);

}  // namespace cubind
