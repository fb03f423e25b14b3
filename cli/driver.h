#pragma once

#include "absl/status/statusor.h"
#include "base/cuda/arch.h"

namespace cubind {

// Questions for the NVIDIA driver, which is opened on first use. Where no GPU can be used, each
// fails with FAILED_PRECONDITION and says why. None makes a CUDA context.

absl::StatusOr<Arch> CurrentDeviceArch();

// The newest CUDA that the driver supports: 13000 is 13.0.
absl::StatusOr<int> DriverVersion();

}  // namespace cubind
