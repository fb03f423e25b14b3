#pragma once

#include "absl/strings/string_view.h"

namespace cubind {

// Guesses whether one source is an edit of the other, by the kernels that they define. Where one
// has none, they must have most of their words in common, or `share_file_name`.
bool AreOneProgram(absl::string_view before, absl::string_view after, bool share_file_name);

}  // namespace cubind
