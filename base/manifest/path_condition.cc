#include "base/manifest/path_condition.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace cubind {
namespace {

constexpr absl::string_view kPrefix = "/@holds/";

}  // namespace

std::optional<PathCondition> PathCondition::FromPath(absl::string_view path) {
  if (!absl::ConsumePrefix(&path, kPrefix)) return std::nullopt;
  const size_t sign = path.find('=');
  if (sign == path.npos) return std::nullopt;
  return PathCondition{std::string(path.substr(0, sign)), std::string(path.substr(sign + 1))};
}

std::string PathCondition::Path() const { return absl::StrCat(kPrefix, label, "=", name); }

}  // namespace cubind
