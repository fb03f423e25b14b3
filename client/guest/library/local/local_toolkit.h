#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/plain/toolkit_search.h"

namespace cubind {

// The toolkits that a client may build with, newest first. `pin` is ClientOptions::toolchain.
// Throws if there is none.
std::vector<ToolchainLayout> LocalToolkits(const std::string& pin,
                                           const std::vector<std::string>& library_folders);

// 13 for a toolkit of CUDA 13.
int MajorVersionOf(const ToolchainLayout& toolkit);

// The builtins of that NVRTC, or none for another library.
std::vector<std::filesystem::path> BuiltinsBeside(const std::string& nvrtc);

}  // namespace cubind
