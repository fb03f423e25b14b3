#pragma once

#include <string>

namespace cubind {

// Such as "0.1.0".
const char* Version();

// "13.0" for 13000, which is how CUDA numbers its own versions.
std::string CudaVersionText(int version);

}  // namespace cubind
