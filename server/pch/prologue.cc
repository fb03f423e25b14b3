#include "server/pch/prologue.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace cubind {
namespace {

// Takes a line from the front of `text`, with those that backslashes join to it. Returns false
// if it has no end.
bool TakeLine(absl::string_view& text, absl::string_view& line) {
  for (size_t end = text.find('\n'); end != absl::string_view::npos;
       end = text.find('\n', end + 1)) {
    line = text.substr(0, end);
    if (absl::EndsWith(absl::StripSuffix(line, "\r"), "\\")) continue;
    text.remove_prefix(end + 1);
    return true;
  }
  return false;
}

absl::string_view FirstWordOf(absl::string_view text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  return text.substr(0, std::ranges::find_if_not(text, absl::ascii_isalpha) - text.begin());
}

}  // namespace

absl::string_view PrologueOf(absl::string_view source) {
  absl::string_view prologue;
  int depth = 0;
  bool has_new_include = false;
  for (absl::string_view rest = source, line;;) {
    rest = absl::StripLeadingAsciiWhitespace(rest);
    if (absl::ConsumePrefix(&rest, "/*")) {
      const size_t end = rest.find("*/");
      if (end == absl::string_view::npos) return prologue;
      rest.remove_prefix(end + 2);
      continue;
    }
    if (!TakeLine(rest, line)) return prologue;
    if (absl::StartsWith(line, "//")) continue;

    const size_t comment = line.rfind("/*");
    const bool opens_comment =
        comment != absl::string_view::npos && !absl::StrContains(line.substr(comment + 2), "*/");
    if (!absl::ConsumePrefix(&line, "#") || opens_comment) return prologue;
    const absl::string_view name = FirstWordOf(line);
    if (name == "include") {
      has_new_include = true;
    } else if (absl::StartsWith(name, "if")) {
      ++depth;
    } else if (name == "endif") {
      --depth;
    } else if (name != "define" && name != "undef" && !absl::StartsWith(name, "el")) {
      return prologue;
    }
    if (depth == 0 && has_new_include) {
      prologue = source.substr(0, source.size() - rest.size());
      has_new_include = false;
    }
  }
}

}  // namespace cubind
