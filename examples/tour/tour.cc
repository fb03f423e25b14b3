// What scripts/demo runs: a plain kernel, a CUB kernel and a link, each with the time that it took
// to get and where it came from. Run it twice.

#include <chrono>
#include <numeric>

#include "example.h"
#include "tour_fragments.h"

namespace {

constexpr char kSaxpy[] = R"(
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}
)";

constexpr char kReduce[] = R"(
#include <cub/block/block_reduce.cuh>

template <typename T, int kThreads>
__global__ void reduce(const T* values, T* total) {
  using Reduce = cub::BlockReduce<T, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  const T sum = Reduce(storage).Sum(values[blockIdx.x * kThreads + threadIdx.x]);
  if (threadIdx.x == 0) atomicAdd(total, sum);
}
)";

constexpr char kSubtract[] = R"(
extern "C" __device__ float compute(float a, float x, float y) { return a * x - y; }
)";

constexpr int kThreads = 256;
constexpr int kBlocks = 1000;
constexpr int kCount = kThreads * kBlocks;

// Prints "name: origin in N ms", then what `check` makes of the module where there is a GPU.
template <typename Check>
void Show(const cubind::Client& client, const char* name, const cubind::Program& program,
          Check check) {
  const std::string target = example::Target();
  const auto start = std::chrono::steady_clock::now();
  const cubind::Binary cubin =
      cubind::HasGpu() ? client.Load(program).binary() : client.Compile(program, target);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  std::printf("%s: %s in %.1f ms\n", name, cubind::ToString(cubin.origin()), time.count());
  if (cubind::HasGpu()) {
    check(name, client.Load(program));
  } else {
    std::printf("%s: built for %s; skipped the launch, as there is no GPU\n", name, target.c_str());
  }
}

// For a kernel that computes y = 2 * x + sign * y.
void CheckLinear(const char* name, const cubind::Module& loaded, const char* kernel, float sign) {
  const std::vector<float> x = example::Numbers<float>(kCount, 101);
  std::vector<float> y = example::Numbers<float>(kCount, 37);
  const example::DeviceArray<float> device_x(x);
  const example::DeviceArray<float> device_y(y);
  loaded.Kernel<float, const float*, float*, int>(kernel).Launch(
      cubind::LaunchConfig(kBlocks, kThreads), 2.0F, device_x.data(), device_y.data(), kCount);
  for (int i = 0; i < kCount; ++i) y[i] = 2 * x[i] + sign * y[i];
  example::ExpectEqual(name, device_y.ToHost(), y);
}

void CheckReduce(const char* name, const cubind::Module& loaded) {
  const std::vector<int> values = example::Numbers<int>(kCount, 101);
  const example::DeviceArray<int> device_values(values);
  const example::DeviceArray<int> total(1);
  loaded.Kernel<const int*, int*>("reduce<int, 256>")
      .Launch(cubind::LaunchConfig(kBlocks, kThreads), device_values.data(), total.data());
  example::ExpectEqual(name, total.ToHost()[0], std::accumulate(values.begin(), values.end(), 0));
}

}  // namespace

int main() {
  return example::Run([] {
    const cubind::Client client;
    Show(client, "saxpy from source", cubind::Source("saxpy.cu", kSaxpy),
         [](auto name, const auto& loaded) { CheckLinear(name, loaded, "saxpy", 1); });
    Show(client, "CUB block reduction",
         cubind::Source("reduce.cu", kReduce).NameExpression("reduce<int, 256>"), CheckReduce);
    Show(client, "fatbin linked with source",
         cubind::Link({tour::Iterate(), cubind::Source("subtract.cu", kSubtract)}),
         [](auto name, const auto& loaded) { CheckLinear(name, loaded, "iterate", -1); });
  });
}
