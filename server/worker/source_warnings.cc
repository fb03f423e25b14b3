#include "server/worker/source_warnings.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace cubind::worker {
namespace {

bool SwallowsAfterCr(absl::string_view line) {
  line = absl::StripAsciiWhitespace(line);
  const size_t last_cr = line.rfind('\r');
  if (last_cr == absl::string_view::npos) return false;
  for (const absl::string_view part : absl::StrSplit(line.substr(0, last_cr), '\r')) {
    if (absl::StrContains(part, "//") ||
        absl::StartsWith(absl::StripLeadingAsciiWhitespace(part), "#")) {
      return true;
    }
  }
  return false;
}

bool HasOnlyComments(absl::string_view text) {
  while (true) {
    text = absl::StripLeadingAsciiWhitespace(text);
    const bool is_line_comment = absl::StartsWith(text, "//");
    if (!is_line_comment && !absl::StartsWith(text, "/*")) return text.empty();
    const absl::string_view closer = is_line_comment ? "\n" : "*/";
    const size_t end = text.find(closer, 2);
    if (end == absl::string_view::npos) return true;
    text.remove_prefix(end + closer.size());
  }
}

bool DefinesNothing(absl::string_view ptx) {
  for (const absl::string_view line : absl::StrSplit(ptx, '\n')) {
    // 12.0 defines the constants of nv::target in every unit.
    if (absl::StrContains(line, "2nv6target")) continue;
    for (const char* directive : {".entry", ".func", ".global", ".const"}) {
      if (absl::StrContains(line, directive)) return false;
    }
  }
  return true;
}

}  // namespace

std::string WarnOfSwallowedLines(absl::string_view name, absl::string_view text) {
  if (!absl::StrContains(text, '\r')) return "";
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    if (!SwallowsAfterCr(line)) continue;
    return absl::StrCat(name, "(", number,
                        "): warning: a comment or directive swallows the lines after it, because "
                        "they end in CR alone; save the file with LF or CRLF line ends\n");
  }
  return "";
}

std::string WarnOfNoCode(absl::string_view name, absl::string_view text, absl::string_view ptx) {
  const bool is_blank = HasOnlyComments(text);
  if (ptx.empty() ? !is_blank : !DefinesNothing(ptx)) return "";
  return absl::StrCat(name, ": warning: the source gives no code: ",
                      is_blank ? "it is empty, or all comment\n"
                               : "an #if may leave it out, a template kernel needs a name "
                                 "expression, and a __device__ function alone needs -rdc=true\n");
}

}  // namespace cubind::worker
