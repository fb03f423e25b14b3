#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

#include "cubind/export.h"
#include "cubind/launch_config.h"

// What cudaKernel_t and CUkernel point to.
struct CUkern_st;

namespace cubind {
inline namespace abi1 {

// Numbered as CUfunction_attribute, whose other values may be cast to this.
enum class KernelAttribute {
  kMaxThreadsPerBlock = 0,
  kStaticSharedBytes = 1,
  kConstantBytes = 2,
  // These two are for each thread.
  kLocalBytes = 3,
  kRegisters = 4,
  // These two can be set. The carve-out is the percentage of the L1 cache that is to be shared
  // memory.
  kMaxDynamicSharedBytes = 8,
  kSharedCarveout = 9,
};

struct Occupancy {
  int threads_per_block;
  // How many such blocks fill the device.
  int blocks;
};

// A kernel whose parameters are known only at run time. It keeps its module loaded. Thread-safe.
class CUBIND_EXPORT UntypedKernel {
 public:
  UntypedKernel(const UntypedKernel&) = default;
  UntypedKernel& operator=(const UntypedKernel&) = default;

  // `arguments` has the address of a value for each parameter, as for cuLaunchKernel.
  void Launch(const LaunchConfig& config, void** arguments) const;

  // How many blocks of this size the current device can run at once.
  int MaxResidentBlocks(int threads_per_block, std::size_t shared_bytes = 0) const;

  // The block size of greatest occupancy on the current device. A block's dynamic shared memory is
  // `shared_bytes`, and `shared_bytes_per_thread` more for each thread. 0 sets no `max_threads`.
  Occupancy BestBlockSize(std::size_t shared_bytes = 0, std::size_t shared_bytes_per_thread = 0,
                          int max_threads = 0) const;

  // On the current device, for every copy of this kernel. A limit that is set stays as it is set.
  int Attribute(KernelAttribute attribute) const;
  void SetAttribute(KernelAttribute attribute, int value) const;

  // For the CUDA calls that cubind does not wrap.
  CUkern_st* handle() const;

 private:
  friend class Module;
  explicit UntypedKernel(std::shared_ptr<internal::LoadedKernel> kernel)
      : kernel_(std::move(kernel)) {}

  std::shared_ptr<internal::LoadedKernel> kernel_;
};

// A kernel with these parameters. It keeps its module loaded. Thread-safe.
template <typename... Parameters>
class Kernel : private UntypedKernel {
  static_assert(((std::is_object_v<Parameters> &&
                  std::is_trivially_destructible_v<Parameters>)&&...),
                "a kernel's arguments are copied byte for byte: pass no reference or container");

 public:
  // Queues the kernel and returns, as <<<>>> does. Throws if the driver refuses the launch.
  void Launch(const LaunchConfig& config, const Parameters&... arguments) const {
    const void* addresses[] = {static_cast<const void*>(std::addressof(arguments))..., nullptr};
    UntypedKernel::Launch(config, const_cast<void**>(addresses));
  }

  using UntypedKernel::Attribute;
  using UntypedKernel::BestBlockSize;
  using UntypedKernel::handle;
  using UntypedKernel::MaxResidentBlocks;
  using UntypedKernel::SetAttribute;

 private:
  friend class Module;
  explicit Kernel(const UntypedKernel& kernel) : UntypedKernel(kernel) {}
};

}  // namespace abi1
}  // namespace cubind
