#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/cuda/toolchain_layout.h"
#include "base/os/file.h"

namespace cubind {

// How a toolkit's files stood at one moment.
class LayoutStamps {
 public:
  explicit LayoutStamps(const ToolchainLayout& layout);

  bool HasLibraryChanged() const { return AnyChanged(libraries_); }
  // The same, or a folder of headers has come or gone.
  bool HasChanged() const { return AnyChanged(libraries_) || AnyChanged(landmarks_); }

 private:
  using Stamps = std::vector<std::pair<std::string, std::optional<FileStamp>>>;

  static bool AnyChanged(const Stamps& stamps);

  Stamps libraries_;
  Stamps landmarks_;
};

}  // namespace cubind
