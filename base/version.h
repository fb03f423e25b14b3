#pragma once

#include <compare>
#include <string>

namespace cubind {

// Such as "0.1.0".
const char* Version();

// "13.0" for 13000, which is how CUDA numbers its own versions.
std::string CudaVersionText(int version);

// The numbers of "13.0.88" or "13.0". A part that is missing is 0.
struct CudaRelease {
  static CudaRelease Parse(const std::string& text);
  auto operator<=>(const CudaRelease&) const = default;

  int version = 0;  // As 13000.
  int patch = 0;
};

}  // namespace cubind
