#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace cubind {

// Drops a leading UTF-8 byte-order mark.
absl::string_view WithoutByteOrderMark(absl::string_view text);

// Whether the text starts as UTF-16 does, with a byte-order mark or without.
bool IsUtf16(absl::string_view text);

// Escapes control characters, so that a user's text stays on one line of a log or terminal.
std::string Printable(absl::string_view text);

}  // namespace cubind
