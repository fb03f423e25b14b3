#pragma once

#include <sys/stat.h>

#include <string>

namespace cubind::dropin {

// The C library's dlsym, or that of the next library which wraps it.
void* RealDlsym(void* handle, const char* name);

// An NVRTC or nvJitLink that the program has loaded. It stays loaded from here on.
class Library {
 public:
  // The library that holds `function`, or null if that is neither of the two.
  static const Library* Of(const void* function);

  // The file that is mapped, with links resolved.
  const std::string& path() const { return path_; }

  // Whether `path` still names the build that was loaded.
  bool IsOnDisk() const;

  void* Find(const std::string& name) const { return RealDlsym(handle_, name.c_str()); }

 private:
  void* handle_ = nullptr;
  std::string path_;
  struct stat file_ {};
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

// What dlsym would have given the code at `caller`.
void* FindRequestedFunction(void* handle, const char* name, const void* caller);

// What the loader would have bound the code at `caller` to, had the shim not been loaded.
void* FindLinkedFunction(const char* name, const char* version, const void* caller);

// The program or shared library that holds an address.
struct LoadedObject {
  static LoadedObject At(const void* address);

  const void* base = nullptr;  // Tells it from the others.
  const char* name = "";       // "" for the program.
};

}  // namespace cubind::dropin
