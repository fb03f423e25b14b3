// Loading and launching, beside a static CUDA runtime. Each test skips without a GPU.

#include <array>
#include <optional>
#include <thread>

#include "test_fragments.h"
#include "tests/client/guest/library/gpu_fixture.h"

namespace cubind {
namespace {

using example::Check;
using example::DeviceArray;
using testing::Each;
using testing::ElementsAre;

TEST_F(GpuTest, PassesArgumentsOfEverySizeOverAGridOfThreeDimensions) {
  struct Pair {
    char letter;
    double number;
  };
  const Source source = KernelSource("char c, Pair pair, short s, int* out", R"(
      out[0] = c + pair.letter + pair.number + s;
      out[1] = gridDim.x * 100 + gridDim.y * 10 + gridDim.z;
      out[2] = blockDim.x * 100 + blockDim.y * 10 + blockDim.z;)",
                                     "struct Pair { char letter; double number; };");
  const Module loaded = Client().Load(source);
  const DeviceArray<int> out(3);
  loaded.Kernel<char, Pair, int16_t, int*>("k").Launch({dim3(2, 3, 4), {5, 6, 7}}, 1, {20, 300},
                                                       4000, out.data());
  EXPECT_THAT(out.ToHost(), ElementsAre(4321, 234, 567));
  EXPECT_EQ(loaded.binary().target(), CurrentTarget());
}

TEST_F(GpuTest, ALaunchGoesToItsStreamAndCanBeCaptured) {
  const auto add = Client().Load(KernelSource("int* out", "++*out;")).Kernel<int*>("k");
  const DeviceArray<int> out(1);
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  Check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  add.Launch(LaunchConfig(1, 1).Stream(stream), out.data());
  Check(cudaStreamEndCapture(stream, &graph));
  EXPECT_THAT(out.ToHost(), ElementsAre(0));
  Check(cudaGraphInstantiate(&runnable, graph));
  for (int i = 0; i < 3; ++i) Check(cudaGraphLaunch(runnable, stream));
  EXPECT_THAT(out.ToHost(), ElementsAre(3));
}

TEST_F(GpuTest, WrongNamesParametersAndShapesNameTheirCause) {
  const Client client;
  const Module loaded = client.Load(KernelSource("int*, float", "", "__device__ int n;"));
  EXPECT_TRUE(Throws(ErrorCode::kNotFound, "no kernel j", [&] { loaded.Kernel<>("j"); }));
  EXPECT_TRUE(Throws(ErrorCode::kNotFound, "no variable m", [&] { loaded.Variable<int>("m"); }));
  constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;
  EXPECT_TRUE(Throws(kInvalid, "n has 4 bytes", [&] { loaded.Variable<double>("n"); }));
  EXPECT_TRUE(Throws(kInvalid, "LTO-IR cannot be loaded",
                     [&] { client.Load(client.Compile(Storing("1"), "native", Format::kLtoIr)); }));
  const auto kernel = loaded.Kernel<int*, float>("k");
  EXPECT_TRUE(Throws(ErrorCode::kDriver, "of 2048x1x1 threads", [&] {
    kernel.Launch({1, 2048}, nullptr, 0);
  }));
  EXPECT_TRUE(Throws(ErrorCode::kDriver, "cannot launch k", [&] {
    kernel.Launch({(int64_t{1} << 32) + 1, 1}, nullptr, 0);
  }));
  const std::string other = CurrentTarget() == "sm_75" ? "sm_80" : "sm_75";
  EXPECT_TRUE(Throws(ErrorCode::kDriver, other,
                     [&] { Stored(client.Load(client.Compile(Storing("1"), other))); }));

  int driver = 0;
  Check(cudaDriverGetVersion(&driver));
  if (driver < 12040) return;
  EXPECT_TRUE(Throws(kInvalid, "2 parameters of 8, 4 bytes", [&] { loaded.Kernel<int*>("k"); }));
  EXPECT_TRUE(Throws(kInvalid, "of 8, 8 bytes", [&] { loaded.Kernel<int*, double>("k"); }));
}

TEST_F(GpuTest, ReadsAndWritesVariables) {
  const Source source = KernelSource("", "ns::sum += weights[0] + weights[1]; shared = ns::sum;",
                                     R"(__constant__ int weights[2];
                                        __managed__ int shared;
                                        namespace ns { __device__ int sum = 100; })")
                            .NameExpression("&ns::sum");
  const Module loaded = Client().Load(source);
  loaded.Variable<std::array<int, 2>>("weights").Write({20, 3});
  loaded.UntypedKernel("k").Launch({1, 1}, nullptr);
  EXPECT_EQ(loaded.Variable<int>("&ns::sum").Read(), 123);
  EXPECT_EQ(loaded.Variable<int>("shared").Read(), 123);
}

TEST_F(GpuTest, AllOfTheSharedMemoryNeedsNoOptIn) {
  const int most = DeviceAttribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  const Source source = KernelSource("int* out", R"(
      extern __shared__ volatile int cells[];
      cells[BYTES / 4 - 1] = 7;
      *out = cells[BYTES / 4 - 1];)")
                            .Define("BYTES", most);
  const auto kernel = Client().Load(source).Kernel<int*>("k");
  EXPECT_EQ(Stored(kernel, LaunchConfig(1, 1).SharedMemory(most)), 7);
  EXPECT_EQ(kernel.MaxResidentBlocks(1, most), DeviceAttribute(cudaDevAttrMultiProcessorCount));
  EXPECT_TRUE(Throws(ErrorCode::kDriver, "bytes of dynamic shared memory",
                     [&] { Stored(kernel, LaunchConfig(1, 1).SharedMemory(most + 1)); }));
}

TEST_F(GpuTest, LaunchesClusters) {
  if (DeviceAttribute(cudaDevAttrClusterLaunch) == 0) GTEST_SKIP() << "this GPU has no clusters";
  const auto kernel = Client().Load(Storing("__clusterSizeInBlocks()")).Kernel<int*>("k");
  EXPECT_EQ(Stored(kernel, LaunchConfig({4, 4}, 1).Cluster({2, 2})), 4);
  if (CurrentTarget() == "sm_90") {
    EXPECT_EQ(Stored(kernel, LaunchConfig(16, 1).Cluster(16)), 16);
  }
  EXPECT_TRUE(Throws(ErrorCode::kDriver, "in clusters of 2x1x1",
                     [&] { Stored(kernel, LaunchConfig(3, 1).Cluster(2)); }));
}

TEST_F(GpuTest, ACooperativeGridSynchronises) {
  const Source source = KernelSource("int* seen", R"(
      if (threadIdx.x == 0) atomicAdd(&arrived, 1);
      cooperative_groups::this_grid().sync();
      seen[blockIdx.x] = arrived;)",
                                     "#include <cooperative_groups.h>\n__device__ int arrived;");
  const auto kernel = Client().Load(source).Kernel<int*>("k");
  const int blocks = kernel.MaxResidentBlocks(256);
  const DeviceArray<int> seen(blocks + 1);
  kernel.Launch(LaunchConfig(blocks, 256).Cooperative(), seen.data());
  std::vector<int> counts = seen.ToHost();
  counts.pop_back();
  EXPECT_THAT(counts, Each(blocks));
  EXPECT_TRUE(Throws(ErrorCode::kDriver, "cooperatively", [&] {
    kernel.Launch(LaunchConfig(blocks + 1, 256).Cooperative(), seen.data());
  }));
}

TEST_F(GpuTest, LoadingAgainGivesTheSameModuleWithNoRpc) {
  const Client client;
  const auto count = [&] {
    return Stored(client.Load(KernelSource("int* out", "*out = ++n;", "__device__ int n;")));
  };
  EXPECT_EQ(count(), 1);
  const auto round_trips = Counter("round_trips");
  EXPECT_EQ(count(), 2);
  EXPECT_EQ(Counter("round_trips"), round_trips);

  const Module held = client.Load(Storing("7"));
  client.UnloadUnused();
  EXPECT_EQ(count(), 1);
  EXPECT_EQ(client.Load(Storing("7")).Kernel<int*>("k").handle(), held.Kernel<int*>("k").handle());
}

TEST_F(GpuTest, AnEditedHeaderGivesANewModuleAndLeavesTheOld) {
  const Client client;
  const Source source = Storing("\n#include \"value.h\"\n");
  Write("value.h", "1");
  const auto old = client.Load(source).Kernel<int*>("k");
  EXPECT_EQ(client.Load(source).Kernel<int*>("k").handle(), old.handle());
  Write("value.h", "2");
  EXPECT_EQ(Stored(client.Load(source)), 2);
  EXPECT_EQ(Stored(old), 1);
}

TEST_F(GpuTest, HeadersInTheProgramOrInAFixedFolderCostNoRpc) {
  const Client client;
  Write("fixed/value.h", "#define VALUE 4");
  const auto source = [] {
    return KernelSource("int* out", "*out = A + VALUE;",
                        "#include \"mylib/a.cuh\"\n#include <value.h>")
        .IncludeFolder(sample::Headers());
  };
  EXPECT_EQ(Stored(client.Load(source().FixedIncludeFolder("fixed"))), 7234);
  EXPECT_EQ(Stored(client.Load(source().IncludeFolder("fixed"))), 7234);
  Write("fixed/value.h", "#define VALUE 5");
  const auto round_trips = Counter("round_trips");
  EXPECT_EQ(Stored(client.Load(source().FixedIncludeFolder("fixed"))), 7234);
  EXPECT_EQ(Counter("round_trips"), round_trips);
  EXPECT_EQ(Stored(client.Load(source().IncludeFolder("fixed"))), 7235);
}

TEST_F(GpuTest, WhatIsBuiltInTheProcessLoadsAndFollowsEdits) {
  const Client client({.in_process = InProcess::kAlways});
  Write("value.h", "#define VALUE 4");
  const Source source =
      KernelSource("int* out", "*out = A + VALUE;", "#include <mylib/a.cuh>\n#include \"value.h\"")
          .IncludeFolder(sample::Headers());
  const Module loaded = client.Load(source);
  EXPECT_EQ(loaded.binary().origin(), Origin::kInProcess);
  EXPECT_EQ(Stored(loaded), 7234);
  EXPECT_EQ(client.Load(source).Kernel<int*>("k").handle(), loaded.Kernel<int*>("k").handle());
  Write("value.h", "#define VALUE 5");
  EXPECT_EQ(Stored(client.Load(source)), 7235);
  EXPECT_EQ(Stored(client.Load(Link({source}))), 7235);
  EXPECT_EQ(Stored(client.Load(Storing("__CUDA_ARCH__").Option("-arch=compute_75"))), 750);
}

TEST_F(GpuTest, ASavedBinaryLoadsAndLinksWithItsNames) {
  const Client client;
  const std::string name = Instantiate("k", 7);
  const Source source = Source("k.cu", "template <int N> __global__ void k(int* out) { *out = N; }")
                            .NameExpression(name);
  const auto saved = [&](Format format) {
    return Binary::Deserialize(client.Compile(source, "native", format).Serialize());
  };
  EXPECT_EQ(Stored(client.Load(saved(Format::kCubin)).Kernel<int*>(name)), 7);
  EXPECT_EQ(Stored(client.Load(Link({saved(Format::kLtoIr)})).Kernel<int*>(name)), 7);
}

TEST_F(GpuTest, AnOptionOrABinaryChoosesTheTarget) {
  const Client client;
  EXPECT_EQ(Stored(client.Load(Storing("__CUDA_ARCH__").Option("-arch=compute_75"))), 750);
  EXPECT_EQ(Stored(client.Load(client.Compile(Storing("7"), "native"))), 7);
  if (CurrentTarget() == "sm_90") {
    EXPECT_EQ(client.Load(Link({Storing("7")}).Option("-arch=sm_90a")).binary().target(), "sm_90a");
  }
}

TEST_F(GpuTest, ThreadsWithoutAContextShareOneModule) {
  const Client client;
  const Source source = KernelSource("", "atomicAdd(&n, 1);", "__device__ int n;");
  const auto on_threads = [](const auto& work) {
    std::vector<std::thread> threads(16);
    for (std::thread& thread : threads) thread = std::thread(work);
    for (std::thread& thread : threads) thread.join();
  };
  on_threads([&] { client.Load(source).Kernel<>("k").Launch({1, 1}); });
  const auto kernel = client.Load(source).Kernel<>("k");
  on_threads([&] { kernel.Launch({1, 100}); });
  EXPECT_EQ(client.Load(source).Variable<int>("n").Read(), 1616);
  EXPECT_EQ(Counter("compiles"), 1);
}

TEST_F(GpuTest, ABatchLoadsAroundAFailure) {
  const auto modules = Client().LoadBatch({Storing("1"), Storing("bad"), Link({Storing("3")})});
  EXPECT_EQ(Stored(modules[0].Get()), 1);
  EXPECT_TRUE(Throws(ErrorCode::kBuildFailed, "\"bad\"", [&] { modules[1].Get(); }));
  EXPECT_EQ(Stored(modules[2].Get()), 3);
}

TEST_F(GpuTest, AKernelServesEveryDeviceOfItsKindAndOutlivesAReset) {
  const Client client;
  const auto kernel = client.Load(Storing("7")).Kernel<int*>("k");
  const std::string target = CurrentTarget();
  const LaunchConfig config = LaunchConfig(1, 1).SharedMemory(size_t{60} << 10);
  int devices = 0;
  Check(cudaGetDeviceCount(&devices));
  for (int device = devices - 1; device >= 0; --device) {
    Check(cudaSetDevice(device));
    const auto own =
        CurrentTarget() == target ? kernel : client.Load(Storing("7")).Kernel<int*>("k");
    EXPECT_EQ(Stored(own, config), 7);
  }
  Check(cudaDeviceReset());
  EXPECT_EQ(Stored(kernel, config), 7);
}

// Made before the driver is opened, and so destroyed after the driver has shut down.
std::optional<Module> kept_until_exit;

TEST_F(GpuTest, AModuleMayLastUntilTheProcessExits) {
  static const Client client;
  kept_until_exit = client.Load(Storing("7"));
  EXPECT_EQ(Stored(*kept_until_exit), 7);
}

TEST_F(GpuTest, AForkedChildCannotLaunchAndSaysWhy) {
  const Module loaded = Client().Load(Storing("7"));
  const auto kernel = loaded.Kernel<int*>("k");
  constexpr ErrorCode kCode = ErrorCode::kFailedPrecondition;
  EXPECT_TRUE(HoldsInChild([&] { return Throws(kCode, "fork", [&] { Stored(loaded); }); }));
  EXPECT_TRUE(HoldsInChild([&] {
    return Throws(kCode, "fork", [&] { kernel.Launch({1, 1}, nullptr); });
  }));
  EXPECT_TRUE(
      HoldsInChild([] { return Throws(ErrorCode::kNoGpu, "fork", [] { CurrentTarget(); }); }));
  EXPECT_EQ(Stored(kernel), 7);
}

}  // namespace
}  // namespace cubind
