#include "base/text.h"

#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"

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

bool Mentions(absl::string_view text, absl::string_view word) {
  return !text.empty() && memmem(text.data(), text.size(), word.data(), word.size()) != nullptr;
}

}  // namespace cubind
