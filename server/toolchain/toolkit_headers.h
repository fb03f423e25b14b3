#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace cubind {

// A toolchain's include folders. The compiler knows them as /@toolkit0, /@toolkit1 and so on, so
// that one toolkit in two places gives one entry.
struct ToolkitHeaders {
  static bool IsVirtualPath(absl::string_view path);
  static std::string VirtualFolderAt(size_t index);
  // Searched last, to put into the manifest that the search ran out of folders. Paths in it are
  // missing unless the toolkit has more than `count`.
  static std::string EndAfter(size_t count);

  // The real file behind a virtual path, or nothing if that leads out of the toolkit.
  std::optional<std::string> RealPathOf(absl::string_view path) const;
  std::string WithRealPaths(absl::string_view log) const;

  std::vector<std::string> folders;
  // The digest of its cuda_runtime_api.h, or "".
  std::string marker;
  // Whether only the client can read them, as it is in another container.
  bool are_on_client = false;
};

}  // namespace cubind
