#include "cli/targets.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "cli/driver.h"

namespace cubind::cli {
namespace {

absl::StatusOr<Arch> ParseTarget(absl::string_view name, v1::ToolchainChoice& toolchain) {
  if (!absl::EqualsIgnoreCase(name, "native")) return Arch::Parse(name);
  const absl::StatusOr<Arch> arch = CurrentDeviceArch();
  if (!arch.ok()) {
    return WithContext(arch.status(), "name a target, such as --arch sm_90; 'native' needs a GPU");
  }
  toolchain.set_driver_version(DriverVersion().value_or(0));
  return *arch;
}

}  // namespace

absl::StatusOr<std::vector<Arch>> ParseTargets(const std::vector<std::string>& lists,
                                               v1::ToolchainChoice& toolchain) {
  std::vector<Arch> targets;
  for (const std::string& list : lists) {
    for (absl::string_view name : absl::StrSplit(list, absl::ByAnyChar(",; "), absl::SkipEmpty())) {
      CUBIND_ASSIGN_OR_RETURN(const Arch target, ParseTarget(name, toolchain));
      if (std::ranges::count(targets, target) == 0) targets.push_back(target);
    }
  }
  if (targets.empty()) return absl::InvalidArgumentError("--arch names no target");
  return targets;
}

}  // namespace cubind::cli
