#include "base/cuda/library_identity.h"

#include <filesystem>
#include <set>

#include "absl/strings/match.h"
#include "base/os/file.h"
#include "base/status.h"

namespace cubind {

std::vector<std::string> FilesOfLibrary(const std::string& path) {
  std::vector<std::string> files = {path};
  const std::string real = RealPath(path).value_or(path);
  if (!absl::StartsWith(FileNameOf(real), "libnvrtc")) return files;

  const absl::string_view prefix = absl::StrContains(FileNameOf(real), ".alt.")
                                       ? "libnvrtc-builtins.alt.so."
                                       : "libnvrtc-builtins.so.";
  std::set<std::string> builtins;
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator(std::string(FolderOf(real)), ignored)) {
    if (!absl::StartsWith(entry.path().filename().string(), prefix)) continue;
    if (auto file = RealPath(entry.path())) builtins.insert(*file);
  }
  files.insert(files.end(), builtins.begin(), builtins.end());
  return files;
}

absl::StatusOr<Digest> IdentifyLibrary(const std::string& path, DigestMemo& memo) {
  Hasher hasher;
  for (const std::string& file : FilesOfLibrary(path)) {
    CUBIND_ASSIGN_OR_RETURN(const Digest digest, memo.DigestOf(file));
    hasher.Raw(digest.view());
  }
  return hasher.Finish();
}

}  // namespace cubind
