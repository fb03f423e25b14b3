#include "base/plain/library_folders.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <filesystem>
#include <string_view>

#include "base/plain/environment.h"
#include "base/plain/strings.h"
#include "base/processor/processor.h"

namespace cubind {
namespace {

bool IsSystemFolder(std::string_view folder) {
  if (folder.starts_with("/usr/")) folder.remove_prefix(4);
  return folder == "/lib" || folder == "/lib64" ||
         folder == Concat("/lib/", processor::kMultiarchName);
}

// `object` is the name of a loaded library, or null for the main program.
void AddSearchPath(const char* object, std::vector<std::string>& folders) {
  void* handle = dlopen(object, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return;
  Dl_serinfo sizes{};
  dlinfo(handle, RTLD_DI_SERINFOSIZE, &sizes);
  std::vector<Dl_serinfo> buffer(sizes.dls_size / sizeof sizes + 1, sizes);
  if (dlinfo(handle, RTLD_DI_SERINFO, buffer.data()) == 0) {
    const Dl_serpath* paths = buffer.front().dls_serpath;
    for (unsigned i = 0; i < sizes.dls_cnt; ++i) folders.emplace_back(paths[i].dls_name);
  }
  dlclose(handle);
}

int AddIfNvrtc(dl_phdr_info* object, size_t /*size*/, void* folders) {
  const std::filesystem::path path = object->dlpi_name;
  if (path.filename().native().starts_with("libnvrtc.so")) {
    static_cast<std::vector<std::string>*>(folders)->push_back(path.parent_path());
  }
  return 0;
}

}  // namespace

std::vector<std::string> HandedLibraryFolders() {
  const std::string handed = Environment(kLibraryFoldersVariable);
  const std::vector<std::string_view> pieces = Pieces(handed, ":");
  return {pieces.begin(), pieces.end()};
}

std::vector<std::string> LibraryFolders(const void* caller) {
  std::vector<std::string> folders;
  dl_iterate_phdr(AddIfNvrtc, &folders);
  Dl_info info{};
  link_map* map = nullptr;
  if (dladdr1(caller, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) != 0 &&
      map->l_name[0] != '\0') {
    AddSearchPath(map->l_name, folders);
  }
  AddSearchPath(nullptr, folders);
  std::erase_if(folders, IsSystemFolder);
  return folders;
}

}  // namespace cubind
