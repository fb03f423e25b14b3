// The way into the shim for code that was linked against NVRTC or nvJitLink.

#include <cstdio>
#include <tuple>

#include "client/guest/shim/binding.h"
#include "client/guest/shim/loader.h"
#include "client/guest/shim/shared_table.h"

namespace cubind::shim {
namespace {

// By the calling object and the export, whose name and version are literals.
constinit SharedTable<std::tuple<const void*, const char*, const char*>, Binding> linked_bindings;

// The loader would have refused the caller, had it not found the shim's export.
Word ReportMissing(const char* name, const char* version, const LoadedObject& caller) {
  std::fprintf(stderr,
               "cubind: %s: undefined symbol: %s, version %s; the %s that is loaded lacks it, and "
               "is older than the one that this code was built for\n",
               *caller.name == '\0' ? program_invocation_name : caller.name, name, version,
               version);
  // The value of NVRTC_ERROR_INTERNAL_ERROR, and of NVJITLINK_ERROR_INTERNAL.
  return StartsWith(name, "nvrtc") ? 11 : 6;
}

Word CallLinked(const char* name, const char* version, const void* caller, const Words& arguments) {
  const std::tuple key(LoadedObject::At(caller).base, name, version);
  const Binding* binding = linked_bindings.Find(key);
  if (binding == nullptr) {
    void* function = FindLinkedFunction(name, version, caller);
    if (function == nullptr) return ReportMissing(name, version, LoadedObject::At(caller));
    const Binding made = Binding::To(function, name);
    // Only the compiler libraries are kept loaded, so no other address can be remembered.
    if (made.real.library == nullptr) return made.Call(arguments);
    binding = &linked_bindings.Add(key, made);
  }
  return binding->Call(arguments);
}

}  // namespace

// Exports `name` in the version of `library` for CUDA `major`, and not as a default version. So a
// program linked against that library finds it, and dlsym(RTLD_DEFAULT) does not: cuda-bindings
// would take that to mean that the library is loaded.
#define CUBIND_EXPORT(name, library, major)                                            \
  extern "C" __attribute__((visibility("default")))                                    \
  Word CubindExport_##name##_##major(Word a, Word b, Word c, Word d, Word e, Word f) { \
    return CallLinked(#name, #library ".so." #major, __builtin_return_address(0),      \
                      {a, b, c, d, e, f});                                             \
  }                                                                                    \
  asm(".symver CubindExport_" #name "_" #major ", " #name "@" #library ".so." #major);

#define CUBIND_EXPORT_NVRTC(name)   \
  CUBIND_EXPORT(name, libnvrtc, 12) \
  CUBIND_EXPORT(name, libnvrtc, 13)

#define CUBIND_EXPORT_MINOR(name, minor)                 \
  CUBIND_EXPORT(__##name##_12_##minor, libnvJitLink, 12) \
  CUBIND_EXPORT(__##name##_13_##minor, libnvJitLink, 13)

#define CUBIND_EXPORT_NVJITLINK(name)   \
  CUBIND_EXPORT(name, libnvJitLink, 12) \
  CUBIND_EXPORT(name, libnvJitLink, 13) \
  CUBIND_EXPORT_MINOR(name, 0)          \
  CUBIND_EXPORT_MINOR(name, 1)          \
  CUBIND_EXPORT_MINOR(name, 2)          \
  CUBIND_EXPORT_MINOR(name, 3)          \
  CUBIND_EXPORT_MINOR(name, 4)          \
  CUBIND_EXPORT_MINOR(name, 5)          \
  CUBIND_EXPORT_MINOR(name, 6)          \
  CUBIND_EXPORT_MINOR(name, 7)          \
  CUBIND_EXPORT_MINOR(name, 8)          \
  CUBIND_EXPORT_MINOR(name, 9)

CUBIND_EXPORT_NVRTC(nvrtcCreateProgram)
CUBIND_EXPORT_NVRTC(nvrtcDestroyProgram)
CUBIND_EXPORT_NVRTC(nvrtcAddNameExpression)
CUBIND_EXPORT_NVRTC(nvrtcSetFlowCallback)
CUBIND_EXPORT_NVRTC(nvrtcCompileProgram)
CUBIND_EXPORT_NVRTC(nvrtcGetLoweredName)
CUBIND_EXPORT_NVRTC(nvrtcGetCUBINSize)
CUBIND_EXPORT_NVRTC(nvrtcGetCUBIN)
CUBIND_EXPORT_NVRTC(nvrtcGetPTXSize)
CUBIND_EXPORT_NVRTC(nvrtcGetPTX)
CUBIND_EXPORT_NVRTC(nvrtcGetLTOIRSize)
CUBIND_EXPORT_NVRTC(nvrtcGetLTOIR)
CUBIND_EXPORT_NVRTC(nvrtcGetNVVMSize)
CUBIND_EXPORT_NVRTC(nvrtcGetNVVM)
CUBIND_EXPORT_NVRTC(nvrtcGetProgramLogSize)
CUBIND_EXPORT_NVRTC(nvrtcGetProgramLog)
CUBIND_EXPORT_NVJITLINK(nvJitLinkCreate)
CUBIND_EXPORT_NVJITLINK(nvJitLinkDestroy)
CUBIND_EXPORT_NVJITLINK(nvJitLinkAddData)
CUBIND_EXPORT_NVJITLINK(nvJitLinkAddFile)
CUBIND_EXPORT_NVJITLINK(nvJitLinkComplete)
CUBIND_EXPORT_NVJITLINK(nvJitLinkGetLinkedCubinSize)
CUBIND_EXPORT_NVJITLINK(nvJitLinkGetLinkedCubin)
CUBIND_EXPORT_NVJITLINK(nvJitLinkGetLinkedPtxSize)
CUBIND_EXPORT_NVJITLINK(nvJitLinkGetLinkedPtx)
CUBIND_EXPORT_NVJITLINK(nvJitLinkGetLinkedLTOIRSize)
CUBIND_EXPORT_NVJITLINK(nvJitLinkGetLinkedLTOIR)
CUBIND_EXPORT_NVJITLINK(nvJitLinkGetInfoLogSize)
CUBIND_EXPORT_NVJITLINK(nvJitLinkGetInfoLog)

}  // namespace cubind::shim
