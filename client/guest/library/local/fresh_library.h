#pragma once

#include <dlfcn.h>

#include <memory>
#include <mutex>
#include <string>

#include "base/plain/strings.h"
#include "client/guest/library/local/library_copy.h"
#include "cubind/error.h"

namespace cubind {

// NVRTC or nvJitLink, loaded for one job and then unloaded. Both keep some options for as long as
// they are loaded, so a job shares its instance with no other, and not with the program. It
// stays on one thread.
class FreshLibrary {
 public:
  // Throws kFailedPrecondition if it does not load.
  explicit FreshLibrary(const std::string& path);
  FreshLibrary(const FreshLibrary&) = delete;
  ~FreshLibrary();

  void* handle() const { return handle_; }

  template <typename Function>
  Function* Find(const char* name) const {
    if (void* function = dlsym(handle_, name)) return reinterpret_cast<Function*>(function);
    throw Error(ErrorCode::kFailedPrecondition,
                Concat("the library has no ", name, "; cubind needs CUDA 12 or newer"));
  }

 private:
  void Load();
  void Unload();

  const std::string path_;
  std::unique_ptr<LibraryCopy> copy_;
  // Held in place of a copy, while the file itself is loaded.
  std::unique_lock<std::mutex> original_;
  void* handle_ = nullptr;
};

}  // namespace cubind
