#include "base/text.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace cubind {

absl::string_view WithoutByteOrderMark(absl::string_view text) {
  return text.substr(ByteOrderMarkSize(text));
}

std::string Printable(absl::string_view text) {
  std::string result;
  for (const char c : text) {
    if (absl::ascii_iscntrl(c)) {
      result += absl::CHexEscape(absl::string_view(&c, 1));
    } else {
      result += c;
    }
  }
  return result;
}

size_t FindIn(absl::string_view text, absl::string_view part, size_t from) {
  if (from >= text.size()) return text.npos;
  const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found == nullptr ? text.npos : static_cast<const char*>(found) - text.data();
}

bool HasComputedInclude(absl::string_view text) {
  constexpr absl::string_view kWord = "include";
  for (size_t at = FindIn(text, kWord); at != text.npos; at = FindIn(text, kWord, at + 1)) {
    const absl::string_view before = absl::StripTrailingAsciiWhitespace(text.substr(0, at));
    if (!absl::EndsWith(before, "#") && !absl::EndsWith(before, "__has_")) continue;
    absl::string_view rest = absl::StripPrefix(text.substr(at + kWord.size()), "_next");
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t("), rest.size()));
    if (!absl::StartsWith(rest, "\"") && !absl::StartsWith(rest, "<")) return true;
  }
  return false;
}

}  // namespace cubind
