#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace cubind {

// Where the parts of one CUDA toolkit are. Either library may be missing.
struct ToolchainLayout {
  std::string folder;
  std::string nvrtc;
  std::string nvjitlink;
  std::vector<std::string> include_folders;
};

// Finds the toolkits in a folder made by NVIDIA's installer, by conda, or by pip (a virtual
// environment, its site-packages, or a folder of the wheels in that). pip's can hold two.
absl::StatusOr<std::vector<ToolchainLayout>> FindToolchains(const std::string& folder);

// The first folder that has a toolkit, of those where the environment and habit put one.
absl::StatusOr<std::string> DefaultToolchainFolder();

}  // namespace cubind
