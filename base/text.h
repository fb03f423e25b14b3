#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "base/plain/encoding.h"

namespace cubind {

// Drops a leading UTF-8 byte-order mark.
absl::string_view WithoutByteOrderMark(absl::string_view text);

// Escapes control characters, so that a user's text stays on one line of a log or terminal.
std::string Printable(absl::string_view text);

// As absl::StrContains, and several times faster on a long text.
bool Mentions(absl::string_view text, absl::string_view word);

}  // namespace cubind
