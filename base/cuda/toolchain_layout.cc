#include "base/cuda/toolchain_layout.h"

#include "absl/strings/match.h"
#include "base/os/file.h"
#include "base/plain/library_folders.h"
#include "base/status.h"

namespace cubind {

absl::StatusOr<std::vector<ToolchainLayout>> FindToolchains(const std::string& folder) {
  std::vector<ToolchainLayout> layouts = ToolkitsIn(folder);
  if (layouts.empty()) return absl::InvalidArgumentError(NoToolkitIn(folder));
  return layouts;
}

ToolchainLayout ToolchainAround(const std::string& library) {
  const std::optional<FileStamp> stamp = FileStamp::OfPath(library);
  std::optional<ToolchainLayout> best;
  // The deepest is targets/x86_64-linux/lib.
  for (const char* up : {"..", "../..", "../../.."}) {
    for (const ToolchainLayout& layout : ToolkitsIn(absl::StrCat(FolderOf(library), up))) {
      const bool has_it = stamp && (FileStamp::OfPath(layout.nvrtc) == stamp ||
                                    FileStamp::OfPath(layout.nvjitlink) == stamp);
      if (has_it && (!best || layout.include_folders.size() > best->include_folders.size())) {
        best = layout;
      }
    }
  }
  return best.value_or(ToolchainOfOne(library));
}

ToolchainLayout ToolchainOfOne(const std::string& library) {
  ToolchainLayout layout{std::string(FolderOf(library))};
  (absl::StrContains(FileNameOf(library), "nvJitLink") ? layout.nvjitlink : layout.nvrtc) = library;
  return layout;
}

std::string MarkerOf(const ToolchainLayout& layout, DigestMemo& memo) {
  for (const std::string& folder : layout.include_folders) {
    if (const auto digest = memo.DigestOf(folder + "/cuda_runtime_api.h"); digest.ok()) {
      return digest->bytes();
    }
  }
  return "";
}

absl::StatusOr<std::string> DefaultToolchainFolder() {
  std::string folder = UsualToolkitFolder(HandedLibraryFolders());
  if (folder.empty()) return absl::FailedPreconditionError(kNoToolkit);
  return folder;
}

}  // namespace cubind
