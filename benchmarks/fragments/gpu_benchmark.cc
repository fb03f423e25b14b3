// What linking costs a kernel, and what the library costs a launch. Needs a GPU.
// Usage: gpu_benchmark [FOLDER OF examples/mandelbrot]

#include <cuda.h>
#include <dlfcn.h>

#include "benchmark_fragments.h"
#include "benchmarks/fragments/compare.h"
#include "example.h"

void LaunchWholeMandelbrot(dim3 grid, dim3 block, int* counts, int side, int max_steps);

namespace cubind::benchmarks {
namespace {

void CompareMandelbrot(const cubind::Client& client, const std::string& folder) {
  constexpr int kSide = 4096;
  constexpr int kMaxSteps = 4000;
  const dim3 grid(kSide / 16, kSide / 16);
  const dim3 block(16, 16);
  const example::DeviceArray<int> counts(size_t{kSide} * kSide);
  const auto timed = [](auto launch) {
    return Seconds([&] {
      launch();
      example::Check(cudaDeviceSynchronize());
    });
  };
  const auto whole = [&] {
    return timed([&] { LaunchWholeMandelbrot(grid, block, counts.data(), kSide, kMaxSteps); });
  };
  whole();
  const std::vector<int> expected = counts.ToHost();

  const auto contender = [&](const char* name, const cubind::Link& link) {
    const auto escape = client.Load(link).Kernel<int*, int, int, int>("escape");
    const auto trial = [&, escape] {
      return timed([&] { escape.Launch({grid, block}, counts.data(), kSide, kSide, kMaxSteps); });
    };
    example::Check(cudaMemset(counts.data(), 0, expected.size() * sizeof(int)));
    trial();
    if (counts.ToHost() != expected) throw std::runtime_error(name + std::string(" is wrong"));
    return Contender{name, trial};
  };
  const cubind::Link sources({cubind::Source::FromFile(folder + "/escape.cu"),
                              cubind::Source::FromFile(folder + "/square.cu")});
  Compare("Mandelbrot, 4096 x 4096, up to 4000 steps", 31,
          {{"compiled whole by nvcc", whole},
           contender("embedded fragments, linked with LTO", cubind::Link({Escape(), Square()})),
           contender("linked without LTO", cubind::Link(sources).WithoutLto())});
}

template <typename Function>
Function* FromDriver(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name));
}

void CompareLaunches(const cubind::Client& client) {
  const cubind::Source source("idle.cu",
                              "extern \"C\" __global__ void idle(float, float*, int) {}");
  const auto idle = client.Load(source).Kernel<float, float*, int>("idle");
  const auto launch_kernel = FromDriver<decltype(cuLaunchKernel)>("cuLaunchKernel");
  CUfunction function = nullptr;
  FromDriver<decltype(cuKernelGetFunction)>("cuKernelGetFunction")(&function, idle.handle());
  cudaStream_t stream = nullptr;
  example::Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));

  float a = 2;
  float* x = nullptr;
  int n = 0;
  // Too few to fill the driver's queue, which would time the GPU and not the call.
  constexpr int kLaunches = 200;
  const auto per_launch = [&](auto launch) {
    return [&, launch] {
      example::Check(cudaStreamSynchronize(stream));
      const double seconds = Seconds([&] {
        for (int i = 0; i < kLaunches; ++i) launch();
      });
      return seconds / kLaunches;
    };
  };
  const auto bare = [&](CUfunction handle) {
    return [&, handle] {
      void* arguments[] = {&a, &x, &n};
      if (launch_kernel(handle, 1, 1, 1, 32, 1, 1, 0, stream, arguments, nullptr) != CUDA_SUCCESS) {
        throw std::runtime_error("cuLaunchKernel failed");
      }
    };
  };
  const auto launch = [&](const cubind::Kernel<float, float*, int>& kernel) {
    kernel.Launch(cubind::LaunchConfig(1, 32).Stream(stream), a, x, n);
  };
  Compare("The host's time for one launch", 501,
          {{"cuLaunchKernel, of a CUfunction", per_launch(bare(function))},
           {"cuLaunchKernel, of a CUkernel",
            per_launch(bare(reinterpret_cast<CUfunction>(idle.handle())))},
           {"Kernel::Launch", per_launch([&] { launch(idle); })},
           {"Load, Kernel and Launch each time",
            per_launch([&] { launch(client.Load(source).Kernel<float, float*, int>("idle")); })}});
}

}  // namespace
}  // namespace cubind::benchmarks

int main(int argc, char** argv) {
  return example::Run([&] {
    const cubind::Client client;
    std::printf("Target %s\n", cubind::CurrentTarget().c_str());
    cubind::benchmarks::CompareMandelbrot(client, argc > 1 ? argv[1] : MANDELBROT_FOLDER);
    cubind::benchmarks::CompareLaunches(client);
  });
}
