#include "base/arch.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace cubind {

absl::StatusOr<Arch> Arch::Parse(absl::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  absl::string_view rest = lower;
  Arch arch;
  arch.is_virtual = absl::ConsumePrefix(&rest, "compute");
  if (arch.is_virtual || absl::ConsumePrefix(&rest, "sm")) {
    if (!absl::ConsumePrefix(&rest, "_")) absl::ConsumePrefix(&rest, "-");
  }
  if (absl::ConsumeSuffix(&rest, "a")) {
    arch.suffix = 'a';
  } else if (absl::ConsumeSuffix(&rest, "f")) {
    arch.suffix = 'f';
  }
  std::string digits(rest);
  if (digits.size() >= 3 && digits[digits.size() - 2] == '.') digits.erase(digits.size() - 2, 1);
  if (digits.size() < 2 || digits.size() > 3 || digits.front() == '0' ||
      !std::all_of(digits.begin(), digits.end(), absl::ascii_isdigit) ||
      !absl::SimpleAtoi(digits, &arch.number)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "unknown target '", text, "'; a target looks like sm_90, sm_90a, sm_100f or compute_80"));
  }
  if (arch.suffix != '\0' && arch.number < (arch.suffix == 'a' ? 90 : 100)) {
    return absl::InvalidArgumentError(
        absl::StrCat("unknown target '", text, "'; the suffix a starts at sm_90, and f at sm_100"));
  }
  return arch;
}

std::string Arch::Name() const {
  return absl::StrCat(is_virtual ? "compute_" : "sm_", number,
                      absl::string_view(&suffix, suffix == '\0' ? 0 : 1));
}

}  // namespace cubind
