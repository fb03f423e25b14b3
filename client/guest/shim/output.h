#pragma once

#include <string>

#include "client/guest/shim/library.h"
#include "client/guest/shim/shared_table.h"
#include "client/wire/compiler_messages.h"

namespace cubind::shim {

// Both APIs call success 0.
inline constexpr int kSuccess = 0;

// Hooks for a pair of getters. `kServedOutput` finds the bytes, or leaves the call to the library.
template <auto kServedOutput, std::string CompilerReply::*kOutput>
int GetSize(const RealFunction& real, void* handle, size_t* size) {
  const std::string* output = kServedOutput(handle, kOutput, size);
  if (output == nullptr) return real(handle, size);
  *size = output->size();
  return kSuccess;
}

template <auto kServedOutput, std::string CompilerReply::*kOutput>
int Get(const RealFunction& real, void* handle, char* buffer) {
  const std::string* output = kServedOutput(handle, kOutput, buffer);
  if (output == nullptr) return real(handle, buffer);
  output->copy(buffer, output->size());
  return kSuccess;
}

// Reads an output or log of the real library's through its pair of getters. Empty on failure.
inline std::string ReadOutput(const RealFunction& get_size, const RealFunction& get, void* handle) {
  size_t size = 0;
  if (get_size.address == nullptr || get.address == nullptr ||
      get_size(handle, &size) != kSuccess || size == 0) {
    return "";
  }
  std::string output(size, '\0');
  return get(handle, output.data()) == kSuccess ? output : "";
}

// Under --verify: what the real library made, for each piece of LTO-IR that was served. LTO-IR is
// opaque and holds paths, so the two are compared by what they link to.
struct RealLtoIr {
  std::string code;
  std::string receipt;  // Of what was served.
};
inline constinit SharedTable<std::string, RealLtoIr> real_ltoir;

}  // namespace cubind::shim
