#pragma once

#include <memory>
#include <shared_mutex>
#include <string>
#include <unordered_map>

#include "client/guest/library/driver/driver_api.h"
#include "client/guest/library/driver/process_claim.h"
#include "client/guest/library/loaded_kernel.h"
#include "cubind/binary.h"

namespace cubind {

// Owns a library of the driver. Thread-safe. Failures are thrown as Errors.
class abi1::internal::LoadedModule {
 public:
  // Needs no context. `device` is the one that threads without a context will use.
  LoadedModule(const Binary& binary, CUdevice device);
  LoadedModule(const LoadedModule&) = delete;
  LoadedModule& operator=(const LoadedModule&) = delete;
  ~LoadedModule();

  // The kernel lives as long as this does.
  LoadedKernel& FindKernel(const std::string& name);
  void* FindVariable(const std::string& name, size_t size) const;
  // Either end may be in a device's memory. Returns when the copy is done.
  void Copy(void* to, const void* from, size_t size, CUstream stream) const;

  const Binary& binary() const { return binary_; }
  const ProcessClaim& claim() const { return claim_; }

 private:
  const std::string& SymbolOf(const std::string& name) const;
  std::string ListKernels() const;

  const DriverApi& api_;
  // The driver may read the bytes for as long as the library lives.
  const Binary binary_;
  const CUdevice device_;
  CUlibrary library_ = nullptr;
  ProcessClaim claim_;

  std::shared_mutex mutex_;
  std::unordered_map<std::string, std::unique_ptr<LoadedKernel>> kernels_;
};

using abi1::internal::LoadedModule;

}  // namespace cubind
