// A library that is linked against NVRTC and nvJitLink, as C++ programs and plug-ins are.

#include <dlfcn.h>

#include "tests/client/guest/shim/compiler_api.h"

// Calls from this library's own code, so that the caller is the plug-in.
template <auto kFunction, typename... Arguments>
static auto Call(Arguments... arguments) {
  return kFunction(arguments...);
}

extern "C" __attribute__((visibility("default"))) void FillCompilerApi(CompilerApi* api) {
#define CUBIND_FILL(name) api->name = Call<::name>;
  CUBIND_COMPILER_FUNCTIONS(CUBIND_FILL)
  // As a plug-in finds a function that an older library may lack.
  api->nvrtcGetCUBIN =
      reinterpret_cast<decltype(&nvrtcGetCUBIN)>(dlsym(RTLD_DEFAULT, "nvrtcGetCUBIN"));
}
