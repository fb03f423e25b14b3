#pragma once

#include "absl/strings/string_view.h"
#include "base/digest.h"

namespace cubind::agent {

// Whether two cubins, or two texts of PTX, have the same instructions and data. It overlooks what
// differs even between two direct compiles, and what path mapping changes: the names of internal
// symbols, debugging information, and string literals that hold a path or such a name.
bool SameCode(absl::string_view first, absl::string_view second);

// Equal for two of which SameCode holds.
Digest DigestOfCode(absl::string_view code);

}  // namespace cubind::agent
