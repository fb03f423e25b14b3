#include "base/library_identity.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "absl/strings/match.h"
#include "base/file.h"
#include "base/status.h"

namespace cubind {
namespace {

absl::StatusOr<Digest> HashFile(const std::string& path) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::string buffer(size_t{256} << 10, '\0');
  Hasher hasher;
  while (fd.valid()) {
    const ssize_t count = read(fd.get(), buffer.data(), buffer.size());
    if (count == 0) return hasher.Finish();
    if (count < 0) break;
    hasher.Raw(absl::string_view(buffer.data(), count));
  }
  return ErrnoStatus(absl::StatusCode::kFailedPrecondition, absl::StrCat("cannot read ", path));
}

}  // namespace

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

absl::StatusOr<Digest> IdentifyLibrary(const std::string& path) {
  Hasher hasher;
  for (const std::string& file : FilesOfLibrary(path)) {
    CUBIND_ASSIGN_OR_RETURN(const Digest digest, HashFile(file));
    hasher.Raw(digest.view());
  }
  return hasher.Finish();
}

}  // namespace cubind
