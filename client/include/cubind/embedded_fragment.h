#pragma once

#include <cstddef>

namespace cubind {
inline namespace abi1 {

// Device code that is part of the program. The CMake function cubind_add_fragments makes these.
struct EmbeddedFragment {
  // Such as "mylib::Iterate<float, 16>".
  const char* name;
  const unsigned char* data;
  std::size_t size;
  // The SHA-256 of the data.
  unsigned char digest[32];
};

}  // namespace abi1
}  // namespace cubind
