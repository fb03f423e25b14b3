#include "client/dropin/shim/library.h"

#include <dlfcn.h>
#include <link.h>

#include <cinttypes>
#include <climits>
#include <cstdio>
#include <string_view>
#include <vector>

#include "client/dropin/shim/shared_table.h"

namespace cubind::dropin {
namespace {

constinit SharedTable<const void*, Library> libraries;

// The kernel's name for the file mapped at `address`. Unlike the loader's, it survives a change
// of directory or of a symlink, and it ends in " (deleted)" once the file has been replaced.
std::string MappedFileAt(const void* address) {
  FILE* maps = std::fopen("/proc/self/maps", "re");
  if (maps == nullptr) return "";
  const auto wanted = reinterpret_cast<uintptr_t>(address);
  std::string path;
  std::vector<char> buffer(PATH_MAX + 128);
  while (std::fgets(buffer.data(), static_cast<int>(buffer.size()), maps) != nullptr) {
    char* dash = nullptr;
    const uintptr_t start = std::strtoumax(buffer.data(), &dash, 16);
    if (wanted < start || wanted >= std::strtoumax(dash + 1, nullptr, 16)) continue;
    const std::string_view line = buffer.data();
    if (const size_t slash = line.find('/'); slash != std::string_view::npos) {
      path = line.substr(slash, line.size() - slash - 1);
    }
    break;
  }
  std::fclose(maps);
  return path;
}

// Searches a loaded object and its dependencies. `version` may be null.
void* FindThrough(const char* object, const char* name, const char* version) {
  void* handle = *object == '\0' ? nullptr : dlopen(object, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return nullptr;
  void* function = version == nullptr ? RealDlsym(handle, name) : dlvsym(handle, name, version);
  dlclose(handle);
  return function;
}

bool IsCompilerLibrary(std::string_view path) {
  const std::string_view file = path.substr(path.rfind('/') + 1);
  return file.starts_with("libnvrtc") || file.starts_with("libnvJitLink");
}

std::vector<std::string> LoadedCompilerLibraries() {
  std::vector<std::string> names;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* list) {
        if (IsCompilerLibrary(object->dlpi_name)) {
          static_cast<std::vector<std::string>*>(list)->emplace_back(object->dlpi_name);
        }
        return 0;
      },
      &names);
  return names;
}

}  // namespace

// dladdr would do, but it reads every symbol of the object, and PyTorch's have 100,000.
LoadedObject LoadedObject::At(const void* address) {
  struct Search {
    uintptr_t address;
    LoadedObject found;
  } search{reinterpret_cast<uintptr_t>(address), {}};
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* data) {
        auto& [wanted, found] = *static_cast<Search*>(data);
        for (int i = 0; i < object->dlpi_phnum; ++i) {
          const ElfW(Phdr)& segment = object->dlpi_phdr[i];
          if (segment.p_type == PT_LOAD &&
              wanted - (object->dlpi_addr + segment.p_vaddr) < segment.p_memsz) {
            found = {object->dlpi_phdr, object->dlpi_name};
            return 1;
          }
        }
        return 0;
      },
      &search);
  return search.found;
}

const Library* Library::Of(const void* function) {
  const LoadedObject object = LoadedObject::At(function);
  if (const Library* known = libraries.Find(object.base)) return known;
  if (!IsCompilerLibrary(object.name)) return nullptr;
  Library library;
  library.handle_ = dlopen(object.name, RTLD_LAZY | RTLD_NOLOAD);
  if (library.handle_ == nullptr) return nullptr;
  library.path_ = MappedFileAt(function);
  stat(library.path_.c_str(), &library.file_);
  return &libraries.Add(object.base, std::move(library));
}

bool Library::IsOnDisk() const {
  struct stat now {};
  return stat(path_.c_str(), &now) == 0 && now.st_dev == file_.st_dev &&
         now.st_ino == file_.st_ino && now.st_size == file_.st_size &&
         now.st_mtim.tv_sec == file_.st_mtim.tv_sec && now.st_mtim.tv_nsec == file_.st_mtim.tv_nsec;
}

void* FindRequestedFunction(void* handle, const char* name, const void* caller) {
  // The shim is the last preloaded library, so RTLD_NEXT means here what it does to the others.
  void* function = RealDlsym(handle, name);
  if (function != nullptr || (handle != RTLD_DEFAULT && handle != RTLD_NEXT)) return function;
  // A plug-in also sees its own dependencies.
  return FindThrough(LoadedObject::At(caller).name, name, nullptr);
}

void* FindLinkedFunction(const char* name, const char* version, const void* caller) {
  void* function = dlvsym(RTLD_NEXT, name, version);
  // A plug-in's dependencies are not in the global scope.
  if (function == nullptr) function = FindThrough(LoadedObject::At(caller).name, name, version);
  // After a tail call, `caller` is in another object than the one that was linked.
  if (function == nullptr) {
    for (const std::string& object : LoadedCompilerLibraries()) {
      function = FindThrough(object.c_str(), name, version);
      if (function != nullptr) break;
    }
  }
  dlerror();
  return function;
}

}  // namespace cubind::dropin
