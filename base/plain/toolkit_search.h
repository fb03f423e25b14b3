#pragma once

#include <string>
#include <vector>

namespace cubind {

// Where the parts of one CUDA toolkit are. Either library may be missing.
struct ToolchainLayout {
  std::string folder;
  std::string nvrtc;
  std::string nvjitlink;
  std::vector<std::string> include_folders;
  // Paths that change when `include_folders` would, or its cuda_runtime_api.h.
  std::vector<std::string> landmarks;
};

// The toolkits in a folder made by NVIDIA's installer, by conda, or by pip (a virtual environment,
// its site-packages, or a folder of the wheels in that). pip's can hold two.
std::vector<ToolchainLayout> ToolkitsIn(const std::string& folder);
// What to say when it has none.
std::string NoToolkitIn(const std::string& folder);

// The first folder that has a toolkit, of those where the environment and habit put one, or "".
// `program_folders` are a program's LibraryFolders.
std::string UsualToolkitFolder(const std::vector<std::string>& program_folders);

inline constexpr char kNoToolkit[] =
    "no CUDA toolkit was found; install CUDA 12 or 13 (NVIDIA's pip wheels will do), or name one "
    "with --toolchain or CUBIND_TOOLCHAIN";

}  // namespace cubind
