#include "base/plain/target_name.h"

#include "base/plain/strings.h"

namespace cubind {

TargetName TargetName::Parse(std::string_view text) {
  std::string rest = Lowered(Trimmed(text));
  const auto skip = [&](std::string_view start) {
    const bool is_there = rest.starts_with(start);
    if (is_there) rest.erase(0, start.size());
    return is_there;
  };
  TargetName target;
  target.is_virtual = skip("compute");
  if ((target.is_virtual || skip("sm")) && !skip("_")) skip("-");
  if (rest.ends_with('a') || rest.ends_with('f')) {
    target.suffix = rest.back();
    rest.pop_back();
  }
  if (rest.size() >= 3 && rest[rest.size() - 2] == '.') rest.erase(rest.size() - 2, 1);
  const auto unknown = [&](const char* advice) {
    return TargetName{.problem = Concat("unknown target '", text, "'; ", advice)};
  };
  if (rest.size() < 2 || rest.size() > 3 || rest.front() == '0' ||
      rest.find_first_not_of("0123456789") != std::string::npos) {
    return unknown("a target looks like sm_90, sm_90a, sm_100f or compute_80");
  }
  target.number = std::stoi(rest);
  if (target.suffix != '\0' && target.number < (target.suffix == 'a' ? 90 : 100)) {
    return unknown("the suffix a starts at sm_90, and f at sm_100");
  }
  return target;
}

std::string TargetName::Text() const {
  return Concat(is_virtual ? "compute_" : "sm_", number,
                std::string_view(&suffix, suffix == '\0' ? 0 : 1));
}

}  // namespace cubind
