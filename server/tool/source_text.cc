#include "server/tool/source_text.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace cubind {
namespace {

constexpr size_t kLongestArguments = 1024;
constexpr size_t kLongestRawDelimiter = 16;

bool IsInWord(char c) { return absl::ascii_isalnum(c) || c == '_'; }

size_t EndAfter(absl::string_view text, absl::string_view ending, size_t from) {
  const size_t at = text.find(ending, from);
  return at == text.npos ? text.size() : at + ending.size();
}

// `text` starts with the quote. A literal that is not closed ends with its line.
size_t SizeOfLiteral(absl::string_view text, bool is_raw) {
  if (const size_t open = text.substr(0, kLongestRawDelimiter + 2).find('(');
      is_raw && open != text.npos) {
    return EndAfter(text, absl::StrCat(")", text.substr(1, open - 1), "\""), open);
  }
  size_t at = 1;
  while (at < text.size() && text[at] != text[0] && text[at] != '\n') {
    at += text[at] == '\\' ? 2 : 1;
  }
  return std::min(at + 1, text.size());
}

absl::string_view LastWordOf(absl::string_view text) {
  size_t start = text.size();
  while (start > 0 && IsInWord(text[start - 1])) --start;
  return text.substr(start);
}

}  // namespace

std::string WithoutComments(absl::string_view text) {
  const std::string joined = absl::StrReplaceAll(text, {{"\\\n", ""}, {"\\\r\n", ""}});
  std::string code;
  code.reserve(joined.size());
  for (absl::string_view rest = joined; !rest.empty();) {
    size_t size = 1;
    if (absl::StartsWith(rest, "//") || absl::StartsWith(rest, "/*")) {
      rest.remove_prefix(rest[1] == '*' ? EndAfter(rest, "*/", 2)
                                        : std::min(rest.find('\n'), rest.size()));
      code += ' ';
      continue;
    }
    if (rest[0] == '"' || rest[0] == '\'') {
      const absl::string_view prefix = LastWordOf(code);
      const bool separates_digits = !prefix.empty() && absl::ascii_isdigit(prefix[0]);
      if (rest[0] == '"' || !separates_digits) {
        size = SizeOfLiteral(rest, rest[0] == '"' && absl::EndsWith(prefix, "R"));
      }
    } else {
      size = std::min(rest.find_first_of("/\"'", 1), rest.size());
    }
    code.append(rest.data(), size);
    rest.remove_prefix(size);
  }
  return code;
}

size_t FindWord(absl::string_view text, absl::string_view word, size_t from) {
  for (; from < text.size() && !word.empty(); ++from) {
    const void* found = memmem(text.data() + from, text.size() - from, word.data(), word.size());
    if (found == nullptr) break;
    from = static_cast<const char*>(found) - text.data();
    const size_t end = from + word.size();
    if ((from == 0 || !IsInWord(word.front()) || !IsInWord(text[from - 1])) &&
        (end == text.size() || !IsInWord(word.back()) || !IsInWord(text[end]))) {
      return from;
    }
  }
  return text.npos;
}

absl::string_view TakeWord(absl::string_view& text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  const absl::string_view word =
      text.substr(0, std::ranges::find_if_not(text, IsInWord) - text.begin());
  text.remove_prefix(word.size());
  return word;
}

absl::string_view FunctionAround(absl::string_view code, size_t at) {
  const size_t limit = at - std::min(at, kLongestArguments);
  for (int depth = 0; at > limit;) {
    const char c = code[--at];
    if (c == ';' || c == '{' || c == '}') break;
    if (c == ')') ++depth;
    if (c == '(' && depth-- == 0) {
      return LastWordOf(absl::StripTrailingAsciiWhitespace(code.substr(0, at)));
    }
  }
  return "";
}

}  // namespace cubind
