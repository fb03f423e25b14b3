#include "server/tool/nvrtc_log.h"

#include <algorithm>
#include <initializer_list>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace cubind {

bool BlamesTheCode(absl::string_view log) {
  bool blames_code = false;
  for (const absl::string_view raw : absl::StrSplit(log, '\n', absl::SkipEmpty())) {
    if (absl::ascii_isspace(raw.front())) continue;  // The source is quoted with an indent.
    const std::string line = absl::AsciiStrToLower(raw);
    const auto says = [&](std::initializer_list<absl::string_view> phrases) {
      return std::ranges::any_of(phrases, [&](auto each) { return absl::StrContains(line, each); });
    };
    if (says({"out of memory", "allocation fail", "internal error", "internal compiler error"})) {
      return false;
    }
    if (says({"open source file", "#error directive", "unresolved extern",
              "too much shared data"})) {
      blames_code = true;
    } else if (says({"catastrophic error:"})) {
      return false;
    } else {
      blames_code |= says({"): error", "; error "});  // From the front end, and from ptxas.
    }
  }
  return blames_code;
}

}  // namespace cubind
