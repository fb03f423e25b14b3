#include "base/cuda/layout_stamps.h"

#include <algorithm>

#include "base/cuda/library_identity.h"

namespace cubind {

LayoutStamps::LayoutStamps(const ToolchainLayout& layout) {
  for (const std::string& library : {layout.nvrtc, layout.nvjitlink}) {
    if (library.empty()) continue;
    for (const std::string& file : FilesOfLibrary(library)) {
      libraries_.emplace_back(file, FileStamp::OfPath(file));
    }
  }
  for (const std::string& path : layout.landmarks) {
    landmarks_.emplace_back(path, FileStamp::OfPath(path));
  }
}

bool LayoutStamps::AnyChanged(const Stamps& stamps) {
  return std::ranges::any_of(
      stamps, [](const auto& file) { return FileStamp::OfPath(file.first) != file.second; });
}

}  // namespace cubind
