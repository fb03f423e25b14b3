#include "client/guest/library/driver/driver_api.h"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <memory>

#include "base/plain/strings.h"
#include "client/guest/library/driver/process_claim.h"

namespace cubind {
namespace {

constinit ProcessClaim claim;
constinit std::atomic<const DriverApi*> opened = nullptr;
constinit std::atomic<bool> exiting = false;

template <typename Function>
bool Find(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

// A layer that stands in for the driver may lack what few programs call.
template <typename... Arguments>
void FindOrRefuse(void* library, const char* name, CUresult (*&function)(Arguments...)) {
  if (!Find(library, name, function))
    function = [](Arguments...) { return CUDA_ERROR_NOT_SUPPORTED; };
}

// Returns false if the driver lacks a function of CUDA 12.0.
bool FindFunctions(void* library, DriverApi& api) {
  Find(library, "cuKernelGetParamInfo", api.kernel_get_param_info);
  Find(library, "cuKernelGetName", api.kernel_get_name);
  Find(library, "cuLibraryGetKernelCount", api.library_get_kernel_count);
  Find(library, "cuLibraryEnumerateKernels", api.library_enumerate_kernels);
  FindOrRefuse(library, "cuCtxPushCurrent_v2", api.ctx_push_current);
  FindOrRefuse(library, "cuCtxPopCurrent_v2", api.ctx_pop_current);
  FindOrRefuse(library, "cuStreamGetCtx", api.stream_get_ctx);
  FindOrRefuse(library, "cuOccupancyMaxPotentialBlockSize", api.max_potential_block_size);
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

DriverApi NoGpu(std::string_view reason) {
  return {.problem = Concat("no GPU can be used: ", reason)};
}

DriverApi Open() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    return NoGpu(Concat("the NVIDIA driver is not installed (", dlerror(), ")"));
  }
  DriverApi api;
  decltype(&cuInit) init = nullptr;
  decltype(&cuDriverGetVersion) get_version = nullptr;
  if (!Find(library, "cuDriverGetVersion", get_version) || !Find(library, "cuInit", init) ||
      !FindFunctions(library, api)) {
    api = NoGpu("the NVIDIA driver is older than CUDA 12; install version 525 or newer");
    if (get_version != nullptr) get_version(&api.version);
    return api;
  }
  CUresult result = init(0);
  if (result == CUDA_SUCCESS) result = get_version(&api.version);
  if (int major = 0; result == CUDA_SUCCESS) {
    result = api.device_get_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
  }
  if (result == CUDA_ERROR_STUB_LIBRARY) {
    return NoGpu("libcuda.so.1 is the toolkit's stub, not the NVIDIA driver");
  }
  if (result != CUDA_SUCCESS) return NoGpu(api.Describe(result));
  // Registered after the driver's own handlers, so it runs before them.
  std::atexit([] { exiting = true; });
  return api;
}

}  // namespace

const DriverApi& DriverApi::Get() {
  const DriverApi* known = opened.load();
  if (known != nullptr && !known->problem.empty()) return *known;
  if (!claim.Claim()) {
    static const auto& forked =
        *new DriverApi(NoGpu("this process was forked from one that had started CUDA"));
    return forked;
  }
  if (known == nullptr) {
    // Opening twice is harmless, and a lock could be inherited while held.
    auto fresh = std::make_unique<const DriverApi>(Open());
    if (opened.compare_exchange_strong(known, fresh.get())) known = fresh.release();
  }
  return *known;
}

CUdevice DriverApi::CurrentDevice() const {
  CUdevice device = 0;
  return ctx_get_device(&device) == CUDA_SUCCESS ? device : 0;
}

int DriverApi::ArchitectureOf(CUdevice device) const {
  int major = 0;
  int minor = 0;
  device_get_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  device_get_attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return major * 10 + minor;
}

bool DriverApi::IsUsable() { return !claim.inherited() && !exiting; }

std::string DriverApi::Describe(CUresult result) const {
  const char* name = nullptr;
  const char* text = nullptr;
  if (get_error_name(result, &name) != CUDA_SUCCESS ||
      get_error_string(result, &text) != CUDA_SUCCESS) {
    return Concat("CUDA error ", static_cast<int>(result));
  }
  return Concat(text, " (", name, ")");
}

}  // namespace cubind
