// The two ways into the shim: dlsym, and the symbols that a program was linked against.

#include <dlfcn.h>

#include <atomic>
#include <tuple>

#include "client/dropin/shim/helper_channel.h"
#include "client/dropin/shim/hook.h"
#include "client/dropin/shim/shared_table.h"

namespace cubind::dropin {
namespace {

using Dlsym = void* (*)(void*, const char*);
using AnyFunction = Word (*)(Word, Word, Word, Word, Word, Word);

// For a function that is newer than the shim, or another interposer's. Its first argument may
// well be a handle.
Word HandOver(const RealFunction& real, const Words& arguments) {
  HandOverProgram(FromWord<void*>(arguments[0]));
  HandOverLink(FromWord<void*>(arguments[0]));
  return std::apply(reinterpret_cast<AnyFunction>(real.address), arguments);
}

Hook HookFor(std::string_view name) {
  // __nvJitLinkCreate_13_0 is nvJitLinkCreate. __nvJitLinkAPI is private.
  if (name.starts_with("__")) {
    const size_t version = name.find('_', 2);
    if (version == std::string_view::npos) return nullptr;
    name = name.substr(2, version - 2);
  }
  for (const NamedHook& known : name.starts_with("nvrtc") ? NvrtcHooks() : NvJitLinkHooks()) {
    if (known.name == name) return known.hook;
  }
  return HandOver;
}

struct Binding {
  static Binding To(void* function, const char* name) {
    const Hook hook = HookFor(name);
    const Library* library = hook == nullptr ? nullptr : Library::Of(function);
    return {{function, library, name}, library == nullptr ? HandOver : hook};
  }

  Word Call(const Words& arguments) const { return hook(real, arguments); }

  RealFunction real;
  Hook hook = nullptr;
};

// dlsym must return a plain function for each real one, so they come from a fixed stock. It is
// enough for ten builds of each library.
constexpr size_t kThunkCount = 320;
constinit std::array<const Binding*, kThunkCount> thunk_bindings{};
constinit size_t thunks_taken = 0;

template <size_t kIndex>
Word Thunk(Word a, Word b, Word c, Word d, Word e, Word f) {
  return thunk_bindings[kIndex]->Call({a, b, c, d, e, f});
}

constexpr auto kThunks = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
  return std::array<AnyFunction, kThunkCount>{Thunk<kIndex>...};
}
(std::make_index_sequence<kThunkCount>());

// Returns null if `function` is to be called as it is.
void* ThunkFor(void* function, const char* name) {
  Binding binding = Binding::To(function, name);
  if (binding.real.library == nullptr) return nullptr;
  const ShimLock lock;
  size_t index = 0;
  while (index < thunks_taken && thunk_bindings[index]->real.address != function) ++index;
  if (index == kThunkCount) return nullptr;
  if (index == thunks_taken) thunk_bindings[thunks_taken++] = new Binding(std::move(binding));
  return reinterpret_cast<void*>(kThunks[index]);
}

// Sanitizers and allocators call dlsym before the C library can be used, even for strncmp.
bool StartsWith(const char* text, const char* prefix) {
  while (*prefix != '\0' && *text == *prefix) ++text, ++prefix;
  return *prefix == '\0';
}

Dlsym NextDlsym() {
  static constinit std::atomic<Dlsym> next = nullptr;
  if (next == nullptr) next = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"));
  return next;
}

// By the calling object and the export, whose name and version are literals.
constinit SharedTable<std::tuple<const void*, const char*, const char*>, Binding> linked_bindings;

Word CallLinked(const char* name, const char* version, const void* caller, const Words& arguments) {
  const std::tuple key(LoadedObject::At(caller).base, name, version);
  const Binding* binding = linked_bindings.Find(key);
  if (binding == nullptr) {
    void* function = FindLinkedFunction(name, version, caller);
    constexpr Word kSomeError = 1;
    if (function == nullptr) return kSomeError;
    const Binding made = Binding::To(function, name);
    // Only the compiler libraries are kept loaded, so no other address can be remembered.
    if (made.real.library == nullptr) return made.Call(arguments);
    binding = &linked_bindings.Add(key, made);
  }
  return binding->Call(arguments);
}

}  // namespace

void* RealDlsym(void* handle, const char* name) { return NextDlsym()(handle, name); }

// Either the answer to a dlsym, or null and the function that is to give it.
struct DlsymOutcome {
  void* answer;
  Dlsym next;
};

extern "C" DlsymOutcome CubindDecideDlsym(void* handle, const char* name, const void* caller) {
  const bool is_ours =
      name != nullptr && (StartsWith(name, "nvrtc") || StartsWith(name, "nvJitLink") ||
                          StartsWith(name, "__nvJitLink"));
  // Setting the GPU up takes longer than starting the daemon, so the one can hide the other.
  if (name != nullptr && (StartsWith(name, "cuInit") || StartsWith(name, "cuGetProcAddress"))) {
    WakeHelper();
  }
  void* function = is_ours ? FindRequestedFunction(handle, name, caller) : nullptr;
  void* thunk = function == nullptr ? nullptr : ThunkFor(function, name);
  if (thunk != nullptr) dlerror();
  return {thunk, NextDlsym()};
}

// The real dlsym takes its scope from the return address, so it must be reached by a jump. The
// outcome comes back in rax and rdx.
asm(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, @function
dlsym:
  .cfi_startproc
  endbr64
  push %rdi
  .cfi_adjust_cfa_offset 8
  push %rsi
  .cfi_adjust_cfa_offset 8
  push %rsi
  .cfi_adjust_cfa_offset 8
  mov 24(%rsp), %rdx
  call CubindDecideDlsym
  pop %rsi
  .cfi_adjust_cfa_offset -8
  pop %rsi
  .cfi_adjust_cfa_offset -8
  pop %rdi
  .cfi_adjust_cfa_offset -8
  test %rax, %rax
  jz 1f
  ret
1:
  jmp *%rdx
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");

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

}  // namespace cubind::dropin
