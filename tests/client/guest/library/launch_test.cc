// Attributes of launches and of kernels. Each test skips without a GPU.

#include <thread>

#include "tests/client/guest/library/gpu_fixture.h"

namespace cubind {
namespace {

using example::Check;
using example::DeviceArray;
using testing::ElementsAre;

class Stream {
 public:
  Stream() { Check(cudaStreamCreateWithFlags(&handle_, cudaStreamNonBlocking)); }
  Stream(const Stream&) = delete;
  ~Stream() { cudaStreamDestroy(handle_); }
  operator cudaStream_t() const { return handle_; }

 private:
  cudaStream_t handle_ = nullptr;
};

Source UsingSharedMemory() {
  return KernelSource("int* out", R"(
      unsigned bytes;
      asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
      extern __shared__ volatile int cells[];
      cells[bytes / 4 - 1] = bytes;
      *out = cells[bytes / 4 - 1];)");
}

constexpr int kBeyondDefault = 60 << 10;

// The first kernel stays until the second has started, or for about a second.
TEST_F(GpuTest, AProgrammaticDependentStartsBeforeTheKernelAheadHasEnded) {
  if (DeviceAttribute(cudaDevAttrComputeCapabilityMajor) < 9) GTEST_SKIP() << "it needs sm_90";
  const Module loaded = Client().Load(Source("k.cu", R"(
      extern "C" __global__ void first(volatile int* cells) {
        asm volatile("griddepcontrol.launch_dependents;");
        const long long start = clock64();
        while (cells[0] == 0 && clock64() - start < 2000000000) {}
        cells[1] = cells[0] + 10;
      }
      extern "C" __global__ void second(volatile int* cells) {
        cells[0] = 1;
        __threadfence();
        asm volatile("griddepcontrol.wait;" ::: "memory");
        cells[2] = cells[1];
      })"));
  const auto first = loaded.Kernel<int*>("first");
  const auto second = loaded.Kernel<int*>("second");
  const Stream stream;
  const auto run = [&](LaunchConfig config) {
    const DeviceArray<int> cells(3);
    first.Launch(LaunchConfig(1, 1).Stream(stream), cells.data());
    second.Launch(config.Stream(stream), cells.data());
    return cells.ToHost();
  };
  EXPECT_THAT(run({1, 1}), ElementsAre(1, 10, 10));
  EXPECT_THAT(run(LaunchConfig(1, 1).ProgrammaticDependent()), ElementsAre(1, 11, 11));
}

TEST_F(GpuTest, APriorityAndTheRuntimesOwnAttributesReachTheDriver) {
  const auto kernel = Client().Load(Storing("7")).Kernel<int*>("k");
  int least = 0;
  int greatest = 0;
  Check(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  const auto priority_of = [&](LaunchConfig config) {
    const Stream stream;
    cudaGraph_t graph = nullptr;
    Check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    kernel.Launch(config.Stream(stream), nullptr);
    Check(cudaStreamEndCapture(stream, &graph));
    cudaGraphNode_t node = nullptr;
    size_t count = 1;
    cudaKernelNodeAttrValue value{};
    Check(cudaGraphGetNodes(graph, &node, &count));
    Check(cudaGraphKernelNodeGetAttribute(node, cudaKernelNodeAttributePriority, &value));
    return value.priority;
  };
  cudaLaunchAttribute attribute{.id = cudaLaunchAttributePriority};
  attribute.val.priority = greatest;
  ASSERT_NE(least, greatest);
  EXPECT_EQ(priority_of({1, 1}), least);
  EXPECT_EQ(priority_of(LaunchConfig(1, 1).Priority(greatest)), greatest);
  EXPECT_EQ(priority_of(LaunchConfig(1, 1).Attributes(&attribute, 1)), greatest);
  EXPECT_EQ(priority_of(LaunchConfig(1, 1).SharedMemory(kBeyondDefault).Priority(greatest)),
            greatest);
  EXPECT_EQ(Stored(kernel, LaunchConfig(1, 1).Cooperative().Attributes(&attribute, 1)), 7);
}

TEST_F(GpuTest, ReadsAKernelsAttributes) {
  const Source source("k.cu", R"(
      extern "C" __global__ void __launch_bounds__(96) k(int* out) {
        __shared__ volatile int tile[256];
        volatile int stack[100];
        stack[*out] = tile[threadIdx.x];
        *out = stack[threadIdx.x];
      })");
  const Module loaded = Client().Load(Source(source).Option("-Xptxas=-v"));
  const auto kernel = loaded.Kernel<int*>("k");
  EXPECT_EQ(kernel.Attribute(KernelAttribute::kMaxThreadsPerBlock), 96);
  EXPECT_EQ(kernel.Attribute(KernelAttribute::kStaticSharedBytes), 1024);
  EXPECT_GE(kernel.Attribute(KernelAttribute::kLocalBytes), 400);
  const std::string registers = std::to_string(kernel.Attribute(KernelAttribute::kRegisters));
  EXPECT_THAT(loaded.binary().log(), testing::HasSubstr("Used " + registers + " registers"));
}

TEST_F(GpuTest, AnAttributeThatIsSetHolds) {
  const auto kernel = Client().Load(UsingSharedMemory()).Kernel<int*>("k");
  kernel.SetAttribute(KernelAttribute::kSharedCarveout, 50);
  EXPECT_EQ(kernel.Attribute(KernelAttribute::kSharedCarveout), 50);
  kernel.SetAttribute(KernelAttribute::kMaxDynamicSharedBytes, kBeyondDefault);
  EXPECT_EQ(Stored(kernel, LaunchConfig(1, 1).SharedMemory(kBeyondDefault)), kBeyondDefault);
  EXPECT_EQ(kernel.Attribute(KernelAttribute::kMaxDynamicSharedBytes), kBeyondDefault);
  EXPECT_TRUE(Throws(ErrorCode::kDriver, "dynamic shared memory",
                     [&] { Stored(kernel, LaunchConfig(1, 1).SharedMemory(kBeyondDefault + 4)); }));
  EXPECT_TRUE(Throws(ErrorCode::kDriver, "set attribute 4 to 32",
                     [&] { kernel.SetAttribute(KernelAttribute::kRegisters, 32); }));
}

TEST_F(GpuTest, NoBlockSizeHasMoreResidentThreadsThanTheBest) {
  const auto kernel = Client().Load(UsingSharedMemory()).Kernel<int*>("k");
  for (const auto& [fixed, each] : {std::pair{0, 0}, {20'000, 0}, {4, 200}}) {
    const auto [threads, blocks] = kernel.BestBlockSize(fixed, each);
    EXPECT_EQ(blocks, kernel.MaxResidentBlocks(threads, fixed + each * threads));
    const int most = kernel.Attribute(KernelAttribute::kMaxDynamicSharedBytes);
    for (int other = 32; other <= 1024 && fixed + each * other <= most; other += 32) {
      EXPECT_GE(threads * blocks, other * kernel.MaxResidentBlocks(other, fixed + each * other));
    }
  }
  EXPECT_LE(kernel.BestBlockSize(0, 0, 96).threads_per_block, 96);
  EXPECT_THROW(kernel.BestBlockSize(size_t{1} << 30), Error);
}

// With one GPU, only the thread that has no context shows anything.
TEST_F(GpuTest, SharedMemoryIsAllowedOnTheDeviceOfTheStream) {
  int devices = 0;
  Check(cudaGetDeviceCount(&devices));
  const std::string target = CurrentTarget();
  const auto kernel = Client().Load(UsingSharedMemory()).Kernel<int*>("k");
  for (int device = devices - 1; device >= 0; --device) {
    Check(cudaSetDevice(device));
    if (CurrentTarget() != target) continue;
    const DeviceArray<int> out(1);
    const Stream stream;
    std::thread([&] {
      if (device != 0) Check(cudaSetDevice(0));
      EXPECT_NO_THROW(kernel.Launch(LaunchConfig(1, 1).Stream(stream).SharedMemory(kBeyondDefault),
                                    out.data()));
    }).join();
    EXPECT_THAT(out.ToHost(), ElementsAre(kBeyondDefault));
  }
}

}  // namespace
}  // namespace cubind
