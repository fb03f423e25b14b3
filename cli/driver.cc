#include "cli/driver.h"

#include "client/guest/library/driver/driver_api.h"

namespace cubind {

absl::StatusOr<Arch> CurrentDeviceArch() {
  const DriverApi& api = DriverApi::Get();
  if (!api.problem.empty()) return absl::FailedPreconditionError(api.problem);
  return Arch{.number = api.ArchitectureOf(api.CurrentDevice())};
}

absl::StatusOr<int> DriverVersion() {
  const DriverApi& api = DriverApi::Get();
  if (!api.problem.empty()) return absl::FailedPreconditionError(api.problem);
  return api.version;
}

}  // namespace cubind
