#include "client/service/files/allowed_paths.h"

#include <sys/stat.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/os/file.h"

namespace cubind {

void AllowedPaths::Add(const std::string& path) {
  if (const auto real = RealPath(path)) roots_.push_back(*real == "/" ? "/" : *real + "/");
}

bool AllowedPaths::HasFile(const std::string& path) {
  struct stat info {};
  const bool is_plain = lstat(path.c_str(), &info) == 0 && !S_ISLNK(info.st_mode);
  return (is_plain && HasFolder(absl::StrCat(FolderOf(path), "."))) || HasRealPath(path);
}

bool AllowedPaths::HasFolder(const std::string& path) {
  const auto [folder, is_new] = folders_.try_emplace(path);
  if (is_new) folder->second = HasRealPath(path);
  return folder->second;
}

bool AllowedPaths::HasRealPath(const std::string& path) const {
  const std::optional<std::string> real = RealPath(path);
  return real && std::ranges::any_of(roots_, [&](const std::string& root) {
           return absl::StartsWith(*real + "/", root);
         });
}

}  // namespace cubind
