#include "client/guest/shim/library.h"

#include <dlfcn.h>
#include <link.h>

#include <charconv>
#include <string_view>
#include <utility>
#include <vector>

#include "client/guest/shim/shared_table.h"

namespace cubind::shim {
namespace {

constinit SharedTable<const void*, Library> libraries;

// The kernel's name for the file mapped at `address`. Unlike the loader's, it survives a change
// of directory or of a symlink, and it ends in " (deleted)" once the file has been replaced.
std::string MappedFileAt(const void* address) {
  const std::string maps = ReadWholeFile("/proc/self/maps").value_or("");
  const auto wanted = reinterpret_cast<uintptr_t>(address);
  for (const std::string_view line : Pieces(maps, "\n")) {
    uintptr_t start = 0;
    uintptr_t end = 0;
    std::from_chars(std::from_chars(line.begin(), line.end(), start, 16).ptr + 1, line.end(), end,
                    16);
    if (wanted >= start && wanted < end)
      return std::string(line.substr(std::min(line.find('/'), line.size())));
  }
  return "";
}

// Searches a loaded object and its dependencies. `version` may be null.
void* FindThrough(const char* object, const char* name, const char* version) {
  void* handle = *object == '\0' ? nullptr : OpenLoaded(object);
  if (handle == nullptr) return nullptr;
  void* function =
      version == nullptr ? PlainDlsym()(handle, name) : PlainDlvsym(handle, name, version);
  CloseLibrary(handle);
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
  library.handle_ = OpenLoaded(object.name);
  if (library.handle_ == nullptr) return nullptr;
  library.function_ = function;
  return &libraries.Add(object.base, std::move(library));
}

std::optional<std::string> Library::PathOnDisk() const {
  std::string path = [this] {
    const ShimLock lock;
    return path_;
  }();
  if (path.empty()) path = MappedFileAt(function_);
  std::optional<FileStamp> now = FileStamp::OfPath(path);
  if (!now) return std::nullopt;
  now->changed_ns = 0;  // A new hard link moves it, as when another environment is installed.
  const ShimLock lock;
  if (path_.empty()) {
    path_ = path;
    file_ = *now;
  }
  return now == file_ ? std::optional(std::move(path)) : std::nullopt;
}

bool Library::MakesPch() const {
  const bool has_function = Find("nvrtcGetPCHCreateStatus") != nullptr;
  ForgetLoaderError();
  return has_function;
}

void Library::LoadBuiltins() const {
  std::string path;
  {
    const ShimLock lock;
    if (has_builtins_) return;
    path = path_;
  }
  int major = 0;
  int minor = 0;
  const RealFunction version{Find("nvrtcVersion")};
  if (version.address == nullptr || version(&major, &minor) != 0) return;
  const size_t file = path.rfind('/') + 1;
  const bool is_alternative = path.find(".alt.", file) != std::string::npos;
  const std::string name = std::string("libnvrtc-builtins") + (is_alternative ? ".alt" : "") +
                           ".so." + std::to_string(major) + '.' + std::to_string(minor);
  // NVRTC asks for it by that name, which the loader first looks for among what is loaded.
  if (OpenLoaded(name.c_str()) == nullptr &&
      OpenLibrary((path.substr(0, file) + name).c_str()) == nullptr) {
    OpenLibrary(name.c_str());
  }
  ForgetLoaderError();
  const ShimLock lock;
  has_builtins_ = true;
}

void* FindRequestedFunction(Dlsym next, void* handle, const char* name, const void* caller) {
  // The shim is the last preloaded library, so RTLD_NEXT means here what it does to the others.
  void* function = next(handle, name);
  if (function != nullptr || (handle != RTLD_DEFAULT && handle != RTLD_NEXT)) return function;
  // A plug-in also sees its own dependencies.
  return FindThrough(LoadedObject::At(caller).name, name, nullptr);
}

void* FindLinkedFunction(const char* name, const char* version, const void* caller) {
  // Another wrapper's function has no version, and stands in for all.
  void* function = PlainDlsym()(RTLD_NEXT, name);
  if (function == nullptr || IsCompilerLibrary(LoadedObject::At(function).name)) {
    function = PlainDlvsym(RTLD_NEXT, name, version);
  }
  // A plug-in's dependencies are not in the global scope.
  if (function == nullptr) function = FindThrough(LoadedObject::At(caller).name, name, version);
  // After a tail call, `caller` is in another object than the one that was linked.
  if (function == nullptr) {
    for (const std::string& object : LoadedCompilerLibraries()) {
      function = FindThrough(object.c_str(), name, version);
      if (function != nullptr) break;
    }
  }
  ForgetLoaderError();
  return function;
}

}  // namespace cubind::shim
