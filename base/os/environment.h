#pragma once

#include <cstdlib>
#include <string>

namespace cubind {

// The value of a variable, or "" if it is not set.
inline std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace cubind
