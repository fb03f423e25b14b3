#include "base/plain/installation.h"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include "base/plain/environment.h"
#include "base/plain/strings.h"

namespace cubind {
namespace {

namespace fs = std::filesystem;

// The program or shared library that holds this code, or an empty path.
fs::path OwnFile() {
  Dl_info info{};
  link_map* map = nullptr;
  const bool is_library = dladdr1(reinterpret_cast<void*>(&OwnFile), &info,
                                  reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) != 0 &&
                          map->l_name[0] != '\0';
  std::error_code ignored;
  // An upgrade replaces the file under a running daemon. The link still names its folder.
  return is_library ? fs::canonical(map->l_name, ignored)
                    : fs::read_symlink("/proc/self/exe", ignored);
}

std::optional<std::string> LookNear(const fs::path& neighbour, std::string_view relative_path) {
  if (neighbour.empty()) return std::nullopt;
  // From bin/ or lib/, then from libexec/cubind/ or lib/x86_64-linux-gnu/.
  for (const char* up : {"..", "../.."}) {
    std::error_code ignored;
    const fs::path path = fs::canonical(neighbour.parent_path() / up / relative_path, ignored);
    if (!path.empty()) return path;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> LookForInstalledFile(std::string_view relative_path) {
  std::error_code ignored;
  if (std::optional<std::string> path = LookNear(OwnFile(), relative_path)) return path;
  const std::string search_path = Environment("PATH");
  for (const std::string_view folder : Pieces(search_path, ":")) {
    const fs::path command = fs::canonical(fs::path(folder) / "cubind", ignored);
    if (std::optional<std::string> path = LookNear(command, relative_path)) return path;
  }
  return std::nullopt;
}

std::string NotInstalled(std::string_view relative_path) {
  return Concat("cannot find ", relative_path,
                " in cubind's installation; put its bin folder on PATH");
}

}  // namespace cubind
