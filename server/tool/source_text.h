#pragma once

#include <string>

#include "absl/strings/string_view.h"

// Just enough of a C++ lexer to search a source for a name.

namespace cubind {

// With each comment as a space, and the lines that backslashes continue as one.
std::string WithoutComments(absl::string_view text);

// As string_view::find, where `word` is not a part of a longer identifier.
size_t FindWord(absl::string_view text, absl::string_view word, size_t from = 0);

// Takes blanks and an identifier from the front of `text`.
absl::string_view TakeWord(absl::string_view& text);

// The identifier before the innermost parenthesis that is open at that place, or "".
absl::string_view FunctionAround(absl::string_view code, size_t at);

}  // namespace cubind
