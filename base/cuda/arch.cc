#include "base/cuda/arch.h"

#include "base/plain/target_name.h"

namespace cubind {

absl::StatusOr<Arch> Arch::Parse(absl::string_view text) {
  const TargetName name = TargetName::Parse({text.data(), text.size()});
  if (!name.problem.empty()) return absl::InvalidArgumentError(name.problem);
  return Arch{name.number, name.suffix, name.is_virtual};
}

std::string Arch::Name() const { return TargetName{number, suffix, is_virtual}.Text(); }

}  // namespace cubind
