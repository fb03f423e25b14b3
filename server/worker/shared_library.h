#pragma once

#include <dlfcn.h>

#include <string>

#include "base/status.h"

namespace cubind::worker {

// Opens a library for the life of the process.
inline absl::StatusOr<void*> OpenLibrary(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return absl::FailedPreconditionError(dlerror());
  return library;
}

// Sets `function` to the library's function of that name.
template <typename Function>
absl::Status Bind(void* library, const std::string& name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name.c_str()));
  if (function != nullptr) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the library has no ", name, "; cubind needs CUDA 12 or newer"));
}

}  // namespace cubind::worker
