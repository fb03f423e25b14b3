#include "client/library/loaded_kernel.h"

#include <algorithm>
#include <climits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/library/errors.h"
#include "client/library/process_claim.h"
#include "cubind/kernel.h"

namespace cubind {
namespace {

constexpr uint64_t kPortableClusterBlocks = 8;

std::string Describe(const Dim3& shape) {
  return absl::StrCat(shape.x, "x", shape.y, "x", shape.z);
}

std::string DescribeParameters(absl::Span<const size_t> sizes) {
  if (sizes.empty()) return "no parameters";
  return absl::StrCat(sizes.size(), sizes.size() == 1 ? " parameter" : " parameters", " of ",
                      absl::StrJoin(sizes, ", "), " bytes");
}

}  // namespace

CUdevice EnsureContext(const DriverApi& api, CUdevice device) {
  CUdevice current = 0;
  if (api.ctx_get_device(&current) == CUDA_SUCCESS) return current;
  // It is never released: the program's own allocations may come to live in it.
  CUcontext context = nullptr;
  CUresult result = api.device_primary_ctx_retain(&context, device);
  if (result == CUDA_SUCCESS) result = api.ctx_set_current(context);
  if (result != CUDA_SUCCESS) {
    throw Error(ErrorCode::kDriver,
                absl::StrCat("cannot use GPU ", device, ": ", api.Describe(result)));
  }
  return device;
}

LoadedKernel::LoadedKernel(const DriverApi& api, CUkernel handle, std::string name, CUdevice device)
    : api_(api),
      handle_(handle),
      name_(std::move(name)),
      device_(device),
      fork_generation_(ForkGeneration()) {
  // The driver loads lazily. Asking for the function brings its errors, and its wait for running
  // kernels, here from the first launch.
  const CUdevice current = EnsureContext(api_, device_);
  CUfunction function = nullptr;
  Check(api_.kernel_get_function(&function, handle_), "load");
  default_shared_limit_ = KernelAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, current);

  if (api_.kernel_get_param_info == nullptr) return;
  std::vector<size_t> sizes;
  size_t offset = 0;
  size_t size = 0;
  CUresult result = CUDA_SUCCESS;
  while ((result = api_.kernel_get_param_info(handle_, sizes.size(), &offset, &size)) ==
         CUDA_SUCCESS) {
    sizes.push_back(size);
  }
  if (result == CUDA_ERROR_INVALID_VALUE) parameter_sizes_ = std::move(sizes);
}

void LoadedKernel::CheckParameters(absl::Span<const size_t> sizes) const {
  if (!parameter_sizes_ || *parameter_sizes_ == sizes) return;
  throw Error(ErrorCode::kInvalidArgument,
              absl::StrCat("the kernel ", name_, " has ", DescribeParameters(*parameter_sizes_),
                           ", but was asked for with ", DescribeParameters(sizes)));
}

void LoadedKernel::Launch(const LaunchConfig& config, void** arguments) {
  if (fork_generation_ != ForkGeneration()) ThrowInherited("this kernel");
  const Dim3& cluster = config.cluster_;
  if (config.shared_bytes_ > default_shared_limit_ ||
      uint64_t{cluster.x} * cluster.y * cluster.z > kPortableClusterBlocks) {
    LiftLimits();
  }
  CUresult result = Enqueue(config, arguments);
  if (result == CUDA_SUCCESS) return;
  // A thread's first launch is the only one that pays for finding out that it has no context.
  if (CUdevice current = 0; api_.ctx_get_device(&current) != CUDA_SUCCESS) {
    EnsureContext(api_, device_);
    result = Enqueue(config, arguments);
  }
  if (result != CUDA_SUCCESS) ThrowRefused(config, result);
}

CUresult LoadedKernel::Enqueue(const LaunchConfig& config, void** arguments) const {
  auto* const function = reinterpret_cast<CUfunction>(handle_);
  const Dim3& grid = config.grid_;
  const Dim3& block = config.block_;
  const auto shared = static_cast<unsigned>(std::min<size_t>(config.shared_bytes_, INT_MAX));
  if (!config.has_cluster_ && !config.cooperative_) {
    return api_.launch_kernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared,
                              config.stream_, arguments, nullptr);
  }
  CUlaunchAttribute attributes[2] = {};
  unsigned count = 0;
  if (config.has_cluster_) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {config.cluster_.x, config.cluster_.y,
                                            config.cluster_.z};
  }
  if (config.cooperative_) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
    attributes[count++].value.cooperative = 1;
  }
  const CUlaunchConfig launch = {grid.x,  grid.y, grid.z,         block.x,    block.y,
                                 block.z, shared, config.stream_, attributes, count};
  return api_.launch_kernel_ex(&launch, function, arguments, nullptr);
}

void LoadedKernel::LiftLimits() {
  const CUdevice device = EnsureContext(api_, device_);
  const uint64_t bit = device < 64 ? uint64_t{1} << device : 0;
  if ((lifted_devices_.load() & bit) != 0) return;
  // Always the most, so that threads that want different amounts cannot undo each other.
  const int most = DeviceAttribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device) -
                   KernelAttribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, device);
  Check(api_.kernel_set_attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most, handle_,
                                  device),
        "allow more shared memory for");
  if (DeviceAttribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, device) != 0) {
    Check(api_.kernel_set_attribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1, handle_,
                                    device),
          "allow larger clusters for");
  }
  lifted_devices_ |= bit;
}

int LoadedKernel::MaxResidentBlocks(int threads_per_block, size_t shared_bytes) {
  if (fork_generation_ != ForkGeneration()) ThrowInherited("this kernel");
  if (shared_bytes > default_shared_limit_) LiftLimits();
  const CUdevice device = EnsureContext(api_, device_);
  CUfunction function = nullptr;
  Check(api_.kernel_get_function(&function, handle_), "load");
  int blocks = 0;
  Check(api_.max_active_blocks(&blocks, function, threads_per_block, shared_bytes),
        "find the occupancy of");
  return blocks * DeviceAttribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
}

int LoadedKernel::DeviceAttribute(CUdevice_attribute attribute, CUdevice device) const {
  int value = 0;
  Check(api_.device_get_attribute(&value, attribute, device), "query the device for");
  return value;
}

int LoadedKernel::KernelAttribute(CUfunction_attribute attribute, CUdevice device) const {
  int value = 0;
  Check(api_.kernel_get_attribute(&value, attribute, handle_, device), "query");
  return value;
}

void LoadedKernel::Check(CUresult result, const char* action) const {
  if (result == CUDA_SUCCESS) return;
  throw Error(ErrorCode::kDriver,
              absl::StrCat("cannot ", action, " the kernel ", name_, ": ", api_.Describe(result)));
}

void LoadedKernel::ThrowRefused(const LaunchConfig& config, CUresult result) const {
  std::string message =
      absl::StrCat("cannot launch ", name_, config.cooperative_ ? " cooperatively" : "", " with ",
                   Describe(config.grid_), " blocks of ", Describe(config.block_), " threads");
  if (config.has_cluster_) absl::StrAppend(&message, " in clusters of ", Describe(config.cluster_));
  if (config.shared_bytes_ != 0) {
    absl::StrAppend(&message, " and ", config.shared_bytes_, " bytes of dynamic shared memory");
  }
  throw Error(ErrorCode::kDriver, absl::StrCat(message, ": ", api_.Describe(result)));
}

void UntypedKernel::Launch(const LaunchConfig& config, void** arguments) const {
  kernel_->Launch(config, arguments);
}

int UntypedKernel::MaxResidentBlocks(int threads_per_block, size_t shared_bytes) const {
  return kernel_->MaxResidentBlocks(threads_per_block, shared_bytes);
}

CUkern_st* UntypedKernel::handle() const { return kernel_->handle(); }

}  // namespace cubind
