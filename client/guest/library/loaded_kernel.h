#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/guest/library/driver/driver_api.h"
#include "cubind/kernel.h"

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

  void CheckParameters(std::span<const size_t> sizes) const;
  void Launch(const LaunchConfig& config, void** arguments);
  int MaxResidentBlocks(int threads_per_block, size_t shared_bytes);
  Occupancy BestBlockSize(size_t shared_bytes, size_t shared_bytes_per_thread, int max_threads);
  int Attribute(CUfunction_attribute attribute) const;
  void SetAttribute(CUfunction_attribute attribute, int value);

  CUkernel handle() const { return handle_; }

 private:
  CUresult Enqueue(const LaunchConfig& config, void** arguments) const;
  // Gives this thread a context if it has none, and returns its device.
  CUdevice Enter() const;
  CUfunction CurrentFunction() const;
  // A launch runs in the context of its stream, which need not be this thread's.
  CUdevice DeviceOf(CUstream stream) const;
  // Each lifts a limit as far as the device goes, unless it has been set there.
  void AllowAllSharedMemory(CUdevice device);
  void AllowLargeClusters(CUdevice device);
  int DeviceAttribute(CUdevice_attribute attribute, CUdevice device) const;
  int AttributeOn(CUfunction_attribute attribute, CUdevice device) const;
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
  // A bit for each device on which that limit has been set.
  std::atomic<uint64_t> shared_limit_set_ = 0;
  std::atomic<uint64_t> cluster_limit_set_ = 0;
};

using abi1::internal::LoadedKernel;

}  // namespace cubind
