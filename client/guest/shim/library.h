#pragma once

#include <optional>
#include <string>

#include "base/plain/files.h"
#include "client/guest/shim/loader.h"

namespace cubind::shim {

// An NVRTC or nvJitLink that the program has loaded. It stays loaded from here on.
class Library {
 public:
  // The library that holds `function`, or null if that is neither of the two.
  static const Library* Of(const void* function);

  // The file that is mapped, with links resolved, if that path still names the loaded build.
  std::optional<std::string> PathOnDisk() const;

  void* Find(const std::string& name) const { return PlainDlsym()(handle_, name.c_str()); }

  bool MakesPch() const;

  // Opens what NVRTC opens in its first compile, and keeps: a program may give up its files later.
  void LoadBuiltins() const;

 private:
  void* handle_ = nullptr;
  const void* function_ = nullptr;
  // Filled in by the first job, under the ShimLock.
  mutable std::string path_;
  mutable FileStamp file_;
  mutable bool has_builtins_ = false;
};

// A function that the program meant to call.
struct RealFunction {
  // Calls it with exactly the types given. Both APIs return a status, which is an enum.
  template <typename... Arguments>
  int operator()(Arguments... arguments) const {
    return reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
  }

  void* address = nullptr;
  const Library* library = nullptr;
  std::string name;
};

// What `next` would have given the code at `caller`.
void* FindRequestedFunction(Dlsym next, void* handle, const char* name, const void* caller);

// What the loader would have bound the code at `caller` to, had the shim not been loaded.
void* FindLinkedFunction(const char* name, const char* version, const void* caller);

// The program or shared library that holds an address.
struct LoadedObject {
  static LoadedObject At(const void* address);

  const void* base = nullptr;  // Tells it from the others.
  const char* name = "";       // "" for the program.
};

}  // namespace cubind::shim
