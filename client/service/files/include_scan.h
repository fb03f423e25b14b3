#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cubind {

struct Include {
  std::string name;
  // "name" rather than <name>.
  bool is_quoted = false;
  // #include_next, which may skip the first file that it finds.
  bool is_next = false;

  bool operator==(const Include&) const = default;
};

// The headers that a text names in #include and __has_include, in every branch of every #if but
// not in comments. Macros are not expanded, so this is a guess.
std::vector<Include> ScanIncludes(absl::string_view text);

}  // namespace cubind
