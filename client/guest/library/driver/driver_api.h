#pragma once

#include <cuda.h>

#include <string>

namespace cubind {

// The functions of libcuda that cubind calls. They are found at run time, so that a program
// starts on a machine with no driver.
struct DriverApi {
  // Opens and initialises the driver, once. Where there is no GPU to use, and in a child forked
  // after the first call, the result has a `problem` and nothing in it may be called.
  static const DriverApi& Get();

  // False in such a child, and once the process has begun to exit.
  static bool IsUsable();

  // Such as "invalid argument (CUDA_ERROR_INVALID_VALUE)".
  std::string Describe(CUresult result) const;

  // The device of this thread's CUDA context, or 0 if the thread has none. It makes no context.
  CUdevice CurrentDevice() const;
  // Such as 90 for sm_90.
  int ArchitectureOf(CUdevice device) const;

  std::string problem;
  // The newest CUDA that the driver supports: 13000 is 13.0.
  int version = 0;

  decltype(&cuGetErrorName) get_error_name = nullptr;
  decltype(&cuGetErrorString) get_error_string = nullptr;
  decltype(&cuDeviceGetAttribute) device_get_attribute = nullptr;
  decltype(&cuDevicePrimaryCtxRetain) device_primary_ctx_retain = nullptr;
  decltype(&cuCtxGetCurrent) ctx_get_current = nullptr;
  decltype(&cuCtxSetCurrent) ctx_set_current = nullptr;
  CUresult (*ctx_get_device)(CUdevice*) = nullptr;
  decltype(&cuCtxPushCurrent) ctx_push_current = nullptr;
  decltype(&cuCtxPopCurrent) ctx_pop_current = nullptr;
  CUresult (*stream_get_ctx)(CUstream, CUcontext*) = nullptr;
  decltype(&cuLibraryLoadData) library_load_data = nullptr;
  decltype(&cuLibraryUnload) library_unload = nullptr;
  decltype(&cuLibraryGetKernel) library_get_kernel = nullptr;
  decltype(&cuLibraryGetGlobal) library_get_global = nullptr;
  decltype(&cuLibraryGetManaged) library_get_managed = nullptr;
  decltype(&cuKernelGetFunction) kernel_get_function = nullptr;
  decltype(&cuKernelGetAttribute) kernel_get_attribute = nullptr;
  decltype(&cuKernelSetAttribute) kernel_set_attribute = nullptr;
  decltype(&cuOccupancyMaxActiveBlocksPerMultiprocessor) max_active_blocks = nullptr;
  decltype(&cuOccupancyMaxPotentialBlockSize) max_potential_block_size = nullptr;
  decltype(&cuLaunchKernel) launch_kernel = nullptr;
  decltype(&cuLaunchKernelEx) launch_kernel_ex = nullptr;
  decltype(&cuMemcpyAsync) memcpy_async = nullptr;
  decltype(&cuStreamSynchronize) stream_synchronize = nullptr;

  // Null in drivers older than CUDA 12.4.
  CUresult (*kernel_get_param_info)(CUkernel, size_t, size_t*, size_t*) = nullptr;
  CUresult (*kernel_get_name)(const char**, CUkernel) = nullptr;
  CUresult (*library_get_kernel_count)(unsigned*, CUlibrary) = nullptr;
  CUresult (*library_enumerate_kernels)(CUkernel*, unsigned, CUlibrary) = nullptr;
};

}  // namespace cubind
