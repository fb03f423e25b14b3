#include "base/cuda/layout_stamps.h"

#include <fcntl.h>

#include <algorithm>

#include "base/cuda/library_identity.h"
#include "base/plain/file_times.h"

namespace cubind {
namespace {

// A toolkit on a network mount can be replaced while stat still shows the old one.
std::optional<FileStamp> FreshStampOf(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  struct stat info {};
  return FreshStatus(file.get(), info) ? std::optional(FileStamp::Of(info)) : std::nullopt;
}

}  // namespace

LayoutStamps::LayoutStamps(const ToolchainLayout& layout) {
  for (const std::string& library : {layout.nvrtc, layout.nvjitlink}) {
    if (library.empty()) continue;
    for (const std::string& file : FilesOfLibrary(library)) {
      libraries_.emplace_back(file, FreshStampOf(file));
    }
  }
  for (const std::string& path : layout.landmarks) {
    landmarks_.emplace_back(path, FreshStampOf(path));
  }
}

bool LayoutStamps::AnyChanged(const Stamps& stamps) {
  return std::ranges::any_of(
      stamps, [](const auto& file) { return FreshStampOf(file.first) != file.second; });
}

}  // namespace cubind
