#include "base/text.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace cubind {

absl::string_view WithoutByteOrderMark(absl::string_view text) {
  return absl::StripPrefix(text, "\xef\xbb\xbf");
}

bool IsUtf16(absl::string_view text) {
  if (absl::StartsWith(text, "\xff\xfe") || absl::StartsWith(text, "\xfe\xff")) return true;
  const auto is_letter = [&](size_t ascii, size_t zero) {
    return text[zero] == '\0' &&
           (absl::ascii_isprint(text[ascii]) || absl::ascii_isspace(text[ascii]));
  };
  return text.size() >= 4 &&
         ((is_letter(0, 1) && is_letter(2, 3)) || (is_letter(1, 0) && is_letter(3, 2)));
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

}  // namespace cubind
