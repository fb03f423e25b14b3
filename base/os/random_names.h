#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace cubind {

// The absolute path with "*" for each piece that was drawn at random: "/tmp/tmp*/k.cu" for
// "/tmp/tmpk3x9a0_b/k.cu". Such a piece is a UUID, or the end of a name that mkdtemp, mkstemp or
// their like made. Where that is in doubt the piece stays, which can only cost a miss.
std::string WithoutRandomNames(absl::string_view path);

}  // namespace cubind
