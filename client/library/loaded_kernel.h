#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "client/library/driver_api.h"
#include "cubind/launch_config.h"

namespace cubind {

// Gives this thread the primary context of `device` unless it has a context, as the CUDA runtime
// does. Returns the device of the thread's context.
CUdevice EnsureContext(const DriverApi& api, CUdevice device);

// A kernel of a LoadedModule. Its handle belongs to no context, so it serves any thread and
// device, and outlives cudaDeviceReset. Thread-safe. Failures are thrown as Errors.
class abi1::internal::LoadedKernel {
 public:
  // `device` is for threads that have no context.
  LoadedKernel(const DriverApi& api, CUkernel handle, std::string name, CUdevice device);

  void CheckParameters(absl::Span<const size_t> sizes) const;
  void Launch(const LaunchConfig& config, void** arguments);
  int MaxResidentBlocks(int threads_per_block, size_t shared_bytes);

  CUkernel handle() const { return handle_; }

 private:
  CUresult Enqueue(const LaunchConfig& config, void** arguments) const;
  // Allows all the shared memory and the largest clusters that the current device has.
  void LiftLimits();
  int DeviceAttribute(CUdevice_attribute attribute, CUdevice device) const;
  int KernelAttribute(CUfunction_attribute attribute, CUdevice device) const;
  void Check(CUresult result, const char* action) const;
  [[noreturn]] void ThrowRefused(const LaunchConfig& config, CUresult result) const;

  const DriverApi& api_;
  CUkernel handle_;
  const std::string name_;
  const CUdevice device_;
  const int fork_generation_;
  // Unset if the driver does not tell them.
  std::optional<std::vector<size_t>> parameter_sizes_;
  size_t default_shared_limit_ = 0;
  // A bit for each device whose limits are lifted.
  std::atomic<uint64_t> lifted_devices_ = 0;
};

using abi1::internal::LoadedKernel;

}  // namespace cubind
