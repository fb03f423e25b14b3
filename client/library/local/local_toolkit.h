#pragma once

#include <dlfcn.h>

#include <string>
#include <vector>

#include "base/plain/strings.h"
#include "base/plain/toolkit_search.h"
#include "cubind/error.h"

namespace cubind {

// The toolkits that a client may build with, newest first. `pin` is ClientOptions::toolchain.
// Throws if there is none.
std::vector<ToolchainLayout> LocalToolkits(const std::string& pin,
                                           const std::vector<std::string>& library_folders);

// 13 for a toolkit of CUDA 13.
int MajorVersionOf(const ToolchainLayout& toolkit);

// NVRTC or nvJitLink, which stays loaded for the life of the process.
class ToolLibrary {
 public:
  // `prepare` is called once for each library. Throws kFailedPrecondition if it does not load.
  ToolLibrary(const std::string& path, void (*prepare)(void* handle));

  template <typename Function>
  Function* Find(const std::string& name) const {
    void* function = dlsym(handle_, name.c_str());
    // The first releases of nvJitLink have only the versioned names.
    if (function == nullptr) function = dlsym(handle_, Concat("__", name, "_12_0").c_str());
    if (function != nullptr) return reinterpret_cast<Function*>(function);
    throw Error(ErrorCode::kFailedPrecondition,
                Concat("the library has no ", name, "; cubind needs CUDA 12 or newer"));
  }

  // Calls the functions NAMESize and NAME. A text loses its closing NUL.
  template <typename Handle>
  std::string Fetch(const std::string& name, Handle handle, bool is_text) const {
    size_t size = 0;
    if (Find<int(Handle, size_t*)>(name + "Size")(handle, &size) != 0 || size == 0) return "";
    // Some releases leave a log's NUL out of its size.
    std::string data(size + 1, '\0');
    data.resize(Find<int(Handle, char*)>(name)(handle, data.data()) == 0 ? size : 0);
    if (is_text) data.erase(data.find_last_not_of('\0') + 1);
    return data;
  }

 private:
  void* handle_;
};

std::vector<const char*> PointersTo(const std::vector<std::string>& texts);

}  // namespace cubind
