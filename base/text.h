#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "base/plain/encoding.h"

namespace cubind {

// Drops a leading UTF-8 byte-order mark.
absl::string_view WithoutByteOrderMark(absl::string_view text);

// Escapes control characters, so that a user's text stays on one line of a log or terminal.
std::string Printable(absl::string_view text);

// As string_view::find and absl::StrContains, and several times faster on a long text.
size_t FindIn(absl::string_view text, absl::string_view part, size_t from = 0);
inline bool Mentions(absl::string_view text, absl::string_view word) {
  return FindIn(text, word) != text.npos;
}

// Whether a macro may give the name of a header in an #include or __has_include.
bool HasComputedInclude(absl::string_view text);

}  // namespace cubind
