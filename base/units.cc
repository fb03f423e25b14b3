#include "base/units.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace cubind {
namespace {

constexpr absl::string_view kPrefixes = "KMGT";

}  // namespace

absl::StatusOr<uint64_t> ParseByteSize(absl::string_view text) {
  const std::string upper = absl::AsciiStrToUpper(absl::StripAsciiWhitespace(text));
  absl::string_view rest = upper;
  const bool has_b = absl::ConsumeSuffix(&rest, "B");
  const bool has_i = absl::ConsumeSuffix(&rest, "I");
  const size_t power = rest.empty() ? 0 : kPrefixes.find(rest.back()) + 1;
  if (power > 0) rest.remove_suffix(1);
  double number = 0;
  const bool parsed = absl::SimpleAtod(rest, &number) && (power > 0 || !has_i);
  const double bytes = number * std::pow(has_b && !has_i ? 1000 : 1024, power);
  if (!parsed || !(bytes >= 1 && bytes < 0x1p62)) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", text, "' is not a size; a size looks like 512MiB or 10GiB"));
  }
  return static_cast<uint64_t>(bytes);
}

std::string FormatByteSize(uint64_t bytes) {
  auto number = static_cast<double>(bytes);
  size_t power = 0;
  for (; number >= 1024 && power < kPrefixes.size(); ++power) number /= 1024;
  if (power == 0) return absl::StrCat(bytes, " B");
  return absl::StrFormat("%.4g %ciB", number, kPrefixes[power - 1]);
}

absl::StatusOr<absl::Duration> ParseTimeSpan(absl::string_view text) {
  absl::Duration span;
  if (double seconds = 0; absl::SimpleAtod(text, &seconds) && std::isfinite(seconds)) {
    span = absl::Seconds(seconds);
  } else if (!absl::ParseDuration(absl::StripAsciiWhitespace(text), &span)) {
    span = absl::ZeroDuration();
  }
  if (span <= absl::ZeroDuration()) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", text, "' is not a span of time; one looks like 300s or 30m"));
  }
  return span;
}

}  // namespace cubind
