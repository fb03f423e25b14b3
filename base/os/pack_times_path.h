#pragma once

#include <string>

#include "base/os/file.h"

namespace cubind {

// Where `cubind export` puts the build times of a pack's entries.
inline std::string PathOfTimes(const std::string& pack_path) {
  return RealPath(pack_path).value_or(pack_path) + ".times";
}

}  // namespace cubind
