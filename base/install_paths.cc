#include "base/install_paths.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <filesystem>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/status.h"

namespace cubind {
namespace {

// The program or shared library that holds this code.
std::optional<std::string> OwnFile() {
  Dl_info info{};
  link_map* map = nullptr;
  const bool is_library = dladdr1(reinterpret_cast<void*>(&OwnFile), &info,
                                  reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) != 0 &&
                          map->l_name[0] != '\0';
  if (is_library) return RealPath(map->l_name);
  // An upgrade replaces the file under a running daemon. The link still names its folder.
  std::error_code error;
  std::string program = std::filesystem::read_symlink("/proc/self/exe", error);
  return error ? std::nullopt : std::optional(std::move(program));
}

}  // namespace

absl::StatusOr<std::string> FindInstalledFile(absl::string_view relative_path) {
  std::vector<std::optional<std::string>> neighbours = {OwnFile()};
  const std::string search_path = Environment("PATH");
  for (absl::string_view folder : absl::StrSplit(search_path, ':', absl::SkipEmpty())) {
    neighbours.push_back(RealPath(absl::StrCat(folder, "/cubind")));
  }
  for (const std::optional<std::string>& neighbour : neighbours) {
    if (!neighbour) continue;
    // From bin/ or lib/, then from libexec/cubind/ or lib/x86_64-linux-gnu/.
    for (const char* up : {"../", "../../"}) {
      if (auto path = RealPath(absl::StrCat(FolderOf(*neighbour), up, relative_path))) return *path;
    }
  }
  return absl::UnavailableError(absl::StrCat(
      "cannot find ", relative_path, " in cubind's installation; put its bin folder on PATH"));
}

}  // namespace cubind
