#pragma once

#include <string>

#include "absl/strings/string_view.h"

// Puts the names that keys and manifests have into words that a user knows.

namespace cubind {

// Whether the text is one digest, in hexadecimal or in base 32.
bool IsDigest(absl::string_view text);

// The text with "*" for each digest, and with a description for each path that starts with "/@":
// "the variable CC" for "/@variable/CC", and "include folder 1's x.h" for "/@include0/x.h".
std::string InPlainWords(absl::string_view text);

}  // namespace cubind
