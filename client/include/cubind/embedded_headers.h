#pragma once

#include <cstddef>

namespace cubind {
inline namespace abi1 {

// A folder of headers that is part of the program. The CMake function cubind_add_headers makes it.
struct EmbeddedHeaders {
  // Such as "mylib::Headers". Logs call the folder "/embedded:mylib::Headers".
  const char* name;
  // Each file with its path and digest.
  const char* archive;
  std::size_t size;
  // The SHA-256 of the paths and digests.
  unsigned char digest[32];
};

}  // namespace abi1
}  // namespace cubind
