#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/plain/fragment_kind.h"

namespace cubind::linking {

// One piece of device code in a fragment.
struct Image {
  FragmentKind kind = FragmentKind::kUnknown;  // A cubin, PTX or LTO-IR.
  int architecture = 0;                        // 90 for sm_90, or 0 when it does not say.
  bool is_relocatable = true;
  char suffix = '\0';  // As in TargetName.
  // The CUDA release that made it, such as "13.0", or "" when it does not say.
  std::string release;
};

// Lists the device code in a fragment, after checking every length and offset that its
// containers give. nvJitLink trusts those, and reads past the end of a damaged one. Throws
// UnreadableData.
std::vector<Image> InspectFragment(std::string_view data);

}  // namespace cubind::linking
