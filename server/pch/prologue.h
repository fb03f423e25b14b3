#pragma once

#include "absl/strings/string_view.h"

namespace cubind {

// The start of a source that a precompiled header can stand for: comments and directives, up to
// the last #include before any code. Empty if there is none.
absl::string_view PrologueOf(absl::string_view source);

}  // namespace cubind
