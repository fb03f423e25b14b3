#include "client/service/files/include_scan.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace cubind {
namespace {

constexpr size_t kNowhere = absl::string_view::npos;

// Reads "name" or <name> at the start of `text`.
void TakeName(absl::string_view text, bool is_next, std::vector<Include>& includes) {
  text = absl::StripLeadingAsciiWhitespace(text);
  const bool is_quoted = absl::StartsWith(text, "\"");
  if (!is_quoted && !absl::StartsWith(text, "<")) return;
  const size_t end = text.find(is_quoted ? '"' : '>', 1);
  if (end == kNowhere || end == 1) return;
  includes.push_back({std::string(text.substr(1, end - 1)), is_quoted, is_next});
}

// Libraries wrap __has_include in macros of their own, such as _CCCL_HAS_INCLUDE.
void ScanConditions(absl::string_view directive, std::vector<Include>& includes) {
  for (size_t open = directive.find('('); open != kNowhere; open = directive.find('(', open + 1)) {
    const absl::string_view before = absl::StripTrailingAsciiWhitespace(directive.substr(0, open));
    const bool is_next = absl::EndsWithIgnoreCase(before, "has_include_next");
    if (is_next || absl::EndsWithIgnoreCase(before, "has_include")) {
      TakeName(directive.substr(open + 1), is_next, includes);
    }
  }
}

void ScanDirective(absl::string_view directive, std::vector<Include>& includes) {
  directive = absl::StripLeadingAsciiWhitespace(directive);
  if (absl::ConsumePrefix(&directive, "include")) {
    const bool is_next = absl::ConsumePrefix(&directive, "_next");
    TakeName(directive, is_next, includes);
  } else {
    ScanConditions(directive, includes);
  }
}

// Whether a line of code ends inside a /* comment.
bool OpensComment(absl::string_view line) {
  if (line.find('/') == kNowhere) return false;
  for (size_t i = 0; i + 1 < line.size(); ++i) {
    if (line[i] == '"') {
      i = line.find('"', i + 1);
      if (i == kNowhere) return false;
    } else if (line[i] == '/' && line[i + 1] == '/') {
      return false;
    } else if (line[i] == '/' && line[i + 1] == '*') {
      i = line.find("*/", i + 2);
      if (i == kNowhere) return true;
      ++i;
    }
  }
  return false;
}

}  // namespace

std::vector<Include> ScanIncludes(absl::string_view text) {
  std::vector<Include> includes;
  text = WithoutByteOrderMark(text);
  bool in_comment = false;
  bool in_directive = false;
  while (!text.empty()) {
    absl::string_view line = text.substr(0, text.find('\n'));
    text = absl::ClippedSubstr(text, line.size() + 1);
    line = absl::StripAsciiWhitespace(line);
    while (in_comment || absl::ConsumePrefix(&line, "/*")) {
      const size_t end = line.find("*/");
      in_comment = end == kNowhere;
      if (in_comment) break;
      line = absl::StripLeadingAsciiWhitespace(line.substr(end + 2));
    }
    if (in_comment) continue;
    if (in_directive || absl::ConsumePrefix(&line, "#")) {
      ScanDirective(line, includes);
      in_directive = absl::EndsWith(line, "\\");
    }
    in_comment = OpensComment(line);
  }
  return includes;
}

}  // namespace cubind
