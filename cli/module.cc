#include "cli/module.h"

#include <dlfcn.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "base/os/install_paths.h"

namespace cubind::cli {

absl::StatusOr<void*> LoadFromModule(absl::string_view name, const char* symbol) {
  const absl::StatusOr<std::string> path = FindInstalledFile(absl::StrCat("lib/cubind/", name));
  // Not UNAVAILABLE, which would be taken for a server that is down.
  if (!path.ok()) return absl::InternalError(path.status().message());
  void* module = dlopen(path->c_str(), RTLD_LAZY | RTLD_GLOBAL);
  void* address = module != nullptr ? dlsym(module, symbol) : nullptr;
  if (address == nullptr) return absl::InternalError(dlerror());
  return address;
}

}  // namespace cubind::cli
