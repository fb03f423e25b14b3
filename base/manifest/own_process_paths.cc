#include "base/manifest/own_process_paths.h"

#include <filesystem>

#include "absl/strings/ascii.h"
#include "base/os/file.h"

namespace cubind {
namespace {

// As many as the kernel follows.
constexpr int kMaxLinks = 40;

bool IsLink(const std::string& path) {
  struct stat info {};
  return lstat(path.c_str(), &info) == 0 && S_ISLNK(info.st_mode);
}

}  // namespace

bool OwnProcessPaths::Walk(const std::string& path, bool is_link, int links_followed) {
  const std::string folder(FolderOf(path));
  if (WalkFolder(folder, links_followed)) return true;
  if (!is_link || links_followed == kMaxLinks) return false;
  std::error_code ignored;
  const std::string target = std::filesystem::read_symlink(path, ignored);
  if (target.empty()) return false;
  const absl::string_view name = FileNameOf(path);
  if ((name == "self" || name == "thread-self") && absl::ascii_isdigit(target[0])) return true;
  const std::string next = target[0] == '/' ? target : folder + target;
  return Walk(next, IsLink(next), links_followed + 1);
}

bool OwnProcessPaths::WalkFolder(const std::string& folder, int links_followed) {
  const std::string path = folder.substr(0, folder.find_last_not_of('/') + 1);
  if (path.empty()) return false;
  if (const auto [known, is_new] = folders_.try_emplace(path, false); !is_new) return known->second;
  const bool is_own = Walk(path, IsLink(path), links_followed);
  return folders_[path] = is_own;
}

}  // namespace cubind
