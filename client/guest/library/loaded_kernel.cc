#include "client/guest/library/loaded_kernel.h"

#include <algorithm>
#include <climits>
#include <cstring>

#include "base/plain/strings.h"
#include "client/guest/library/checks.h"
#include "client/guest/library/driver/process_claim.h"

namespace cubind {
namespace {

constexpr uint64_t kPortableClusterBlocks = 8;
constexpr int kMostThreadsPerBlock = 1024;

uint64_t BitOf(CUdevice device) { return device < 64 ? uint64_t{1} << device : 0; }

std::string Describe(const Dim3& shape) { return Concat(shape.x, "x", shape.y, "x", shape.z); }

std::string DescribeParameters(std::span<const size_t> sizes) {
  if (sizes.empty()) return "no parameters";
  return Concat(sizes.size(), sizes.size() == 1 ? " parameter" : " parameters", " of ",
                Join(sizes, ", "), " bytes");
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
    throw Error(ErrorCode::kDriver, Concat("cannot use GPU ", device, ": ", api.Describe(result)));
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
  CurrentFunction();
  default_shared_limit_ = AttributeOn(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, current);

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

void LoadedKernel::CheckParameters(std::span<const size_t> sizes) const {
  if (!parameter_sizes_ || std::ranges::equal(*parameter_sizes_, sizes)) return;
  throw Error(ErrorCode::kInvalidArgument,
              Concat("the kernel ", name_, " has ", DescribeParameters(*parameter_sizes_),
                     ", but was asked for with ", DescribeParameters(sizes)));
}

void LoadedKernel::Launch(const LaunchConfig& config, void** arguments) {
  if (fork_generation_ != ForkGeneration()) ThrowInherited("this kernel");
  const Dim3& cluster = config.cluster_;
  if (config.shared_bytes_ > default_shared_limit_) AllowAllSharedMemory(DeviceOf(config.stream_));
  if (uint64_t{cluster.x} * cluster.y * cluster.z > kPortableClusterBlocks) {
    AllowLargeClusters(DeviceOf(config.stream_));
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
  if (!config.has_cluster_ && !config.cooperative_ && !config.programmatic_ &&
      !config.has_priority_ && config.attribute_count_ == 0) {
    return api_.launch_kernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared,
                              config.stream_, arguments, nullptr);
  }
  std::vector<CUlaunchAttribute> attributes(config.attribute_count_);
  if (!attributes.empty()) {
    static_assert(sizeof(CUlaunchAttribute) == 72, "LaunchConfig::Attributes checks for this size");
    std::memcpy(attributes.data(), config.attributes_, attributes.size() * sizeof attributes[0]);
  }
  const auto add = [&](CUlaunchAttributeID id) -> CUlaunchAttributeValue& {
    return attributes.emplace_back(CUlaunchAttribute{.id = id}).value;
  };
  if (config.has_cluster_) {
    add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {config.cluster_.x, config.cluster_.y,
                                                             config.cluster_.z};
  }
  if (config.cooperative_) add(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1;
  if (config.has_priority_) add(CU_LAUNCH_ATTRIBUTE_PRIORITY).priority = config.priority_;
  if (config.programmatic_) {
    add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
        .programmaticStreamSerializationAllowed = 1;
  }
  const auto count = static_cast<unsigned>(attributes.size());
  const CUlaunchConfig launch = {grid.x,  grid.y, grid.z,         block.x,           block.y,
                                 block.z, shared, config.stream_, attributes.data(), count};
  return api_.launch_kernel_ex(&launch, function, arguments, nullptr);
}

CUdevice LoadedKernel::Enter() const {
  if (fork_generation_ != ForkGeneration()) ThrowInherited("this kernel");
  return EnsureContext(api_, device_);
}

CUfunction LoadedKernel::CurrentFunction() const {
  CUfunction function = nullptr;
  Check(api_.kernel_get_function(&function, handle_), "load");
  return function;
}

CUdevice LoadedKernel::DeviceOf(CUstream stream) const {
  // The default streams belong to the thread's context, and have none if the thread has none.
  CUcontext context = nullptr;
  if (stream == nullptr || api_.stream_get_ctx(stream, &context) != CUDA_SUCCESS) return Enter();
  Check(api_.ctx_push_current(context), "find the device for");
  const CUdevice device = api_.CurrentDevice();
  Check(api_.ctx_pop_current(&context), "find the device for");
  return device;
}

void LoadedKernel::AllowAllSharedMemory(CUdevice device) {
  if ((shared_limit_set_.load() & BitOf(device)) != 0) return;
  // Always the most, so that threads that want different amounts cannot undo each other.
  const int most = DeviceAttribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device) -
                   AttributeOn(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, device);
  Check(api_.kernel_set_attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most, handle_,
                                  device),
        "allow more shared memory for");
  shared_limit_set_ |= BitOf(device);
}

void LoadedKernel::AllowLargeClusters(CUdevice device) {
  if ((cluster_limit_set_.load() & BitOf(device)) != 0) return;
  if (DeviceAttribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, device) != 0) {
    Check(api_.kernel_set_attribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1, handle_,
                                    device),
          "allow larger clusters for");
  }
  cluster_limit_set_ |= BitOf(device);
}

int LoadedKernel::MaxResidentBlocks(int threads_per_block, size_t shared_bytes) {
  const CUdevice device = Enter();
  if (shared_bytes > default_shared_limit_) AllowAllSharedMemory(device);
  int blocks = 0;
  Check(api_.max_active_blocks(&blocks, CurrentFunction(), threads_per_block, shared_bytes),
        "find the occupancy of");
  return blocks * DeviceAttribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
}

Occupancy LoadedKernel::BestBlockSize(size_t shared_bytes, size_t shared_bytes_per_thread,
                                      int max_threads) {
  const CUdevice device = Enter();
  // The driver's callback takes nothing but the block's size.
  static thread_local size_t fixed = 0;
  static thread_local size_t per_thread = 0;
  fixed = std::min<size_t>(shared_bytes, INT_MAX);
  per_thread = std::min<size_t>(shared_bytes_per_thread, INT_MAX);
  const CUoccupancyB2DSize bytes_for = [](int threads) { return fixed + per_thread * threads; };
  if (bytes_for(kMostThreadsPerBlock) > default_shared_limit_) AllowAllSharedMemory(device);
  Occupancy best{};
  Check(api_.max_potential_block_size(&best.blocks, &best.threads_per_block, CurrentFunction(),
                                      bytes_for, 0, max_threads),
        "find the best block size of");
  if (best.threads_per_block > 0) return best;
  throw Error(ErrorCode::kInvalidArgument,
              Concat("no block of the kernel ", name_, " fits the device with ", shared_bytes,
                     " bytes of shared memory and ", shared_bytes_per_thread, " for each thread"));
}

int LoadedKernel::Attribute(CUfunction_attribute attribute) const {
  return AttributeOn(attribute, Enter());
}

void LoadedKernel::SetAttribute(CUfunction_attribute attribute, int value) {
  const CUdevice device = Enter();
  Check(api_.kernel_set_attribute(attribute, value, handle_, device),
        Concat("set attribute ", static_cast<int>(attribute), " to ", value, " for").c_str());
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
    shared_limit_set_ |= BitOf(device);
  } else if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
    cluster_limit_set_ |= BitOf(device);
  }
}

int LoadedKernel::DeviceAttribute(CUdevice_attribute attribute, CUdevice device) const {
  int value = 0;
  Check(api_.device_get_attribute(&value, attribute, device), "query the device for");
  return value;
}

int LoadedKernel::AttributeOn(CUfunction_attribute attribute, CUdevice device) const {
  int value = 0;
  Check(api_.kernel_get_attribute(&value, attribute, handle_, device), "query");
  return value;
}

void LoadedKernel::Check(CUresult result, const char* action) const {
  if (result == CUDA_SUCCESS) return;
  throw Error(ErrorCode::kDriver,
              Concat("cannot ", action, " the kernel ", name_, ": ", api_.Describe(result)));
}

void LoadedKernel::ThrowRefused(const LaunchConfig& config, CUresult result) const {
  std::string message =
      Concat("cannot launch ", name_, config.cooperative_ ? " cooperatively" : "", " with ",
             Describe(config.grid_), " blocks of ", Describe(config.block_), " threads");
  if (config.has_cluster_) message += " in clusters of " + Describe(config.cluster_);
  if (config.shared_bytes_ != 0) {
    message += Concat(" and ", config.shared_bytes_, " bytes of dynamic shared memory");
  }
  throw Error(ErrorCode::kDriver, Concat(message, ": ", api_.Describe(result)));
}

void UntypedKernel::Launch(const LaunchConfig& config, void** arguments) const {
  kernel_->Launch(config, arguments);
}

int UntypedKernel::MaxResidentBlocks(int threads_per_block, size_t shared_bytes) const {
  return kernel_->MaxResidentBlocks(threads_per_block, shared_bytes);
}

Occupancy UntypedKernel::BestBlockSize(size_t shared_bytes, size_t shared_bytes_per_thread,
                                       int max_threads) const {
  return kernel_->BestBlockSize(shared_bytes, shared_bytes_per_thread, max_threads);
}

int UntypedKernel::Attribute(KernelAttribute attribute) const {
  return kernel_->Attribute(static_cast<CUfunction_attribute>(attribute));
}

void UntypedKernel::SetAttribute(KernelAttribute attribute, int value) const {
  kernel_->SetAttribute(static_cast<CUfunction_attribute>(attribute), value);
}

CUkern_st* UntypedKernel::handle() const { return kernel_->handle(); }

}  // namespace cubind
