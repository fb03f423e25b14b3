// The way into the shim for code that looks its functions up: dlsym.
//
// Other libraries wrap dlsym too. The shim's goes on to the next of them. One that comes earlier
// asks dlvsym for the C library's, which would skip the shim, so dlvsym is wrapped as well.

#include <dlfcn.h>

#include <atomic>
#include <utility>

#include "base/processor/processor.h"
#include "client/guest/shim/binding.h"
#include "client/guest/shim/loader.h"

// As the shim's dlsym, but it goes on to the C library's.
extern "C" __attribute__((visibility("hidden"))) void* CubindLastDlsym(void*, const char*);

namespace cubind::shim {
namespace {

// Either the answer to a look-up, or null and the function that is to give it.
struct LookupOutcome {
  void* answer;
  void* next;
};

// Whether another wrapper has CubindLastDlsym, and so gets the shim's functions for the real ones.
constinit std::atomic<bool> is_below_a_wrapper = false;

void* Remembered(std::atomic<void*>& known, const char* name) {
  if (known == nullptr) known = FindAfterShim(name);
  return known;
}

// Returns null if the look-up is to go its way.
void* StandInFor(Dlsym next, void* handle, const char* name, const void* caller) {
  if (name == nullptr || !(StartsWith(name, "nvrtc") || StartsWith(name, "nvJitLink") ||
                           StartsWith(name, "__nvJitLink"))) {
    return nullptr;
  }
  void* function = FindRequestedFunction(next, handle, name, caller);
  if (function == nullptr) return nullptr;
  Binding binding = Binding::To(function, name);
  // Another wrapper's function must not be given a handle whose job the real library has skipped.
  const bool goes_round_shim = !is_below_a_wrapper && handle != RTLD_NEXT && HasOwnHook(name);
  if (binding.real.library == nullptr && !goes_round_shim) return nullptr;
  void* thunk = ThunkFor(std::move(binding));
  if (thunk != nullptr) ForgetLoaderError();
  return thunk;
}

}  // namespace

extern "C" LookupOutcome CubindDecideDlsym(void* handle, const char* name, const char* /*unused*/,
                                           const void* caller) {
  static constinit std::atomic<void*> known = nullptr;
  void* next = Remembered(known, "dlsym");
  return {StandInFor(reinterpret_cast<Dlsym>(next), handle, name, caller), next};
}

extern "C" LookupOutcome CubindDecideLastDlsym(void* handle, const char* name,
                                               const char* /*unused*/, const void* caller) {
  return {StandInFor(PlainDlsym(), handle, name, caller), reinterpret_cast<void*>(PlainDlsym())};
}

extern "C" LookupOutcome CubindDecideDlvsym(void* handle, const char* name, const char* version,
                                            const void* caller) {
  static constinit std::atomic<void*> known = nullptr;
  void* next = Remembered(known, "dlvsym");
  if (name == nullptr || !IsSameText(name, "dlsym")) return {nullptr, next};
  // RTLD_NEXT is the caller's: a wrapper between it and the shim must not be skipped.
  void* found = PlainDlvsym(handle == RTLD_NEXT ? RTLD_DEFAULT : handle, name, version);
  if (handle == RTLD_NEXT && LoadedObject::At(found).base == LoadedObject::At(caller).base) {
    found = PlainDlvsym(RTLD_NEXT, name, version);
  }
  if (found != reinterpret_cast<void*>(PlainDlsym())) return {nullptr, next};
  is_below_a_wrapper = true;
  return {reinterpret_cast<void*>(CubindLastDlsym), next};
}

// The real functions take their scope from the return address, so they must be reached by a jump.
CUBIND_DEFINE_JUMPING_WRAPPER(dlsym, CubindDecideDlsym);
CUBIND_DEFINE_JUMPING_WRAPPER(dlvsym, CubindDecideDlvsym);
CUBIND_DEFINE_JUMPING_WRAPPER(CubindLastDlsym, CubindDecideLastDlsym);

}  // namespace cubind::shim
