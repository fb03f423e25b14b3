#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "client/guest/shim/library.h"

namespace cubind::shim {

// Every function of both APIs takes at most six integers or pointers, which are passed in
// registers. So one signature can stand in for them all, those not invented yet included.
using Word = uintptr_t;
using Words = std::array<Word, 6>;

// What runs in the place of a real function.
using Hook = Word (*)(const RealFunction& real, const Words& arguments);

struct NamedHook {
  std::string_view name;
  Hook hook;  // Null for a function that needs none.
};

std::span<const NamedHook> NvrtcHooks();
std::span<const NamedHook> NvJitLinkHooks();

// Before a call that the shim cannot follow: has the real library do what was served on `handle`,
// and all that is to come. Does nothing if `handle` is not one of the shim's.
void HandOverProgram(void* handle);
void HandOverLink(void* handle);

template <typename T>
T FromWord(Word word) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<T>(word);  // NOLINT(performance-no-int-to-ptr): it was one before.
  } else {
    return static_cast<T>(word);
  }
}

// Makes a Hook of a function that takes the real function and its typed parameters.
template <auto kFunction>
Word Typed(const RealFunction& real, const Words& arguments) {
  return [&]<typename... Parameters>(int (*)(const RealFunction&, Parameters...)) {
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return static_cast<Word>(kFunction(real, FromWord<Parameters>(arguments[kIndex])...));
    }
    (std::index_sequence_for<Parameters...>());
  }(kFunction);
}

}  // namespace cubind::shim
