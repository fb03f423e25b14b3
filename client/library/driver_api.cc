#include "client/library/driver_api.h"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <memory>

#include "base/status.h"
#include "client/library/process_claim.h"

namespace cubind {
namespace {

using Opened = absl::StatusOr<DriverApi>;

constinit ProcessClaim claim;
constinit std::atomic<const Opened*> opened = nullptr;
constinit std::atomic<bool> exiting = false;

template <typename Function>
bool Find(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

// Returns false if the driver lacks a function of CUDA 12.0.
bool FindFunctions(void* library, DriverApi& api) {
  Find(library, "cuKernelGetParamInfo", api.kernel_get_param_info);
  Find(library, "cuKernelGetName", api.kernel_get_name);
  Find(library, "cuLibraryGetKernelCount", api.library_get_kernel_count);
  Find(library, "cuLibraryEnumerateKernels", api.library_enumerate_kernels);
  return Find(library, "cuGetErrorName", api.get_error_name) &&
         Find(library, "cuGetErrorString", api.get_error_string) &&
         Find(library, "cuDeviceGetAttribute", api.device_get_attribute) &&
         Find(library, "cuDevicePrimaryCtxRetain", api.device_primary_ctx_retain) &&
         Find(library, "cuCtxGetCurrent", api.ctx_get_current) &&
         Find(library, "cuCtxSetCurrent", api.ctx_set_current) &&
         Find(library, "cuCtxGetDevice", api.ctx_get_device) &&
         Find(library, "cuLibraryLoadData", api.library_load_data) &&
         Find(library, "cuLibraryUnload", api.library_unload) &&
         Find(library, "cuLibraryGetKernel", api.library_get_kernel) &&
         Find(library, "cuLibraryGetGlobal", api.library_get_global) &&
         Find(library, "cuLibraryGetManaged", api.library_get_managed) &&
         Find(library, "cuKernelGetFunction", api.kernel_get_function) &&
         Find(library, "cuKernelGetAttribute", api.kernel_get_attribute) &&
         Find(library, "cuKernelSetAttribute", api.kernel_set_attribute) &&
         Find(library, "cuOccupancyMaxActiveBlocksPerMultiprocessor", api.max_active_blocks) &&
         Find(library, "cuLaunchKernel", api.launch_kernel) &&
         Find(library, "cuLaunchKernelEx", api.launch_kernel_ex) &&
         Find(library, "cuMemcpyAsync", api.memcpy_async) &&
         Find(library, "cuStreamSynchronize", api.stream_synchronize);
}

absl::Status NoGpu(absl::string_view reason) {
  return absl::FailedPreconditionError(absl::StrCat("no GPU can be used: ", reason));
}

Opened Open() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    return NoGpu(absl::StrCat("the NVIDIA driver is not installed (", dlerror(), ")"));
  }
  DriverApi api;
  decltype(&cuInit) init = nullptr;
  decltype(&cuDriverGetVersion) get_version = nullptr;
  if (!Find(library, "cuInit", init) || !Find(library, "cuDriverGetVersion", get_version) ||
      !FindFunctions(library, api)) {
    return NoGpu("the NVIDIA driver is older than CUDA 12; install version 525 or newer");
  }
  CUresult result = init(0);
  if (result == CUDA_SUCCESS) result = get_version(&api.version);
  if (result == CUDA_ERROR_STUB_LIBRARY) {
    return NoGpu("libcuda.so.1 is the toolkit's stub, not the NVIDIA driver");
  }
  if (result != CUDA_SUCCESS) return NoGpu(api.Describe(result));
  // Registered after the driver's own handlers, so it runs before them.
  std::atexit([] { exiting = true; });
  return api;
}

}  // namespace

absl::StatusOr<const DriverApi*> DriverApi::Get() {
  const Opened* known = opened.load();
  if (known != nullptr && !known->ok()) return known->status();
  if (!claim.Claim()) return NoGpu("this process was forked from one that had started CUDA");
  if (known == nullptr) {
    // Opening twice is harmless, and a lock could be inherited while held.
    auto fresh = std::make_unique<const Opened>(Open());
    if (opened.compare_exchange_strong(known, fresh.get())) known = fresh.release();
  }
  if (!known->ok()) return known->status();
  return &known->value();
}

bool DriverApi::IsUsable() { return !claim.inherited() && !exiting; }

std::string DriverApi::Describe(CUresult result) const {
  const char* name = nullptr;
  const char* text = nullptr;
  if (get_error_name(result, &name) != CUDA_SUCCESS ||
      get_error_string(result, &text) != CUDA_SUCCESS) {
    return absl::StrCat("CUDA error ", static_cast<int>(result));
  }
  return absl::StrCat(text, " (", name, ")");
}

}  // namespace cubind
