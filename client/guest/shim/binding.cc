#include "client/guest/shim/binding.h"

#include <array>
#include <string_view>
#include <tuple>
#include <utility>

#include "client/guest/shim/shim_lock.h"

namespace cubind::shim {
namespace {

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

}  // namespace

Binding Binding::To(void* function, const char* name) {
  const Hook hook = HookFor(name);
  const Library* library = hook == nullptr ? nullptr : Library::Of(function);
  return {{function, library, name}, library == nullptr ? HandOver : hook};
}

bool HasOwnHook(const char* name) { return HookFor(name) != nullptr && HookFor(name) != HandOver; }

void* ThunkFor(Binding binding) {
  const ShimLock lock;
  size_t index = 0;
  while (index < thunks_taken && thunk_bindings[index]->real.address != binding.real.address) {
    ++index;
  }
  if (index == kThunkCount) return nullptr;
  if (index == thunks_taken) thunk_bindings[thunks_taken++] = new Binding(std::move(binding));
  return reinterpret_cast<void*>(kThunks[index]);
}

}  // namespace cubind::shim
