#include "client/library/driver.h"

#include "base/status.h"
#include "client/library/driver_api.h"

namespace cubind {

absl::StatusOr<int> CurrentDevice() {
  CUBIND_ASSIGN_OR_RETURN(const DriverApi* api, DriverApi::Get());
  CUdevice device = 0;
  return api->ctx_get_device(&device) == CUDA_SUCCESS ? device : 0;
}

absl::StatusOr<Arch> CurrentDeviceArch() {
  CUBIND_ASSIGN_OR_RETURN(const DriverApi* api, DriverApi::Get());
  CUBIND_ASSIGN_OR_RETURN(const CUdevice device, CurrentDevice());
  int major = 0;
  int minor = 0;
  CUresult result =
      api->device_get_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  if (result == CUDA_SUCCESS) {
    result =
        api->device_get_attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  }
  if (result != CUDA_SUCCESS) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot ask GPU ", device, " for its architecture: ", api->Describe(result)));
  }
  return Arch{.number = major * 10 + minor};
}

absl::StatusOr<int> DriverVersion() {
  CUBIND_ASSIGN_OR_RETURN(const DriverApi* api, DriverApi::Get());
  return api->version;
}

}  // namespace cubind
