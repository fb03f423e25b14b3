#pragma once

#include <string>
#include <vector>

namespace cubind::shim {

// Leaves out --pch and the options that tune it. They only let NVRTC keep files for itself, and it
// may always choose not to. One that it would refuse stays, and so has the job passed through.
std::vector<std::string> WithoutAutomaticPch(const std::vector<std::string>& options);

}  // namespace cubind::shim
