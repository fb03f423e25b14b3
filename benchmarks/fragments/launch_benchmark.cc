// What the library costs a launch, for the kernel of examples/shipped. Needs a GPU.

#include <cuda.h>
#include <dlfcn.h>

#include <filesystem>
#include <fstream>

#include "benchmarks/fragments/compare.h"
#include "example.h"
#include "poly.h"

namespace cubind::benchmarks {
namespace {

template <typename Function>
Function* FromDriver(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name));
}

void CompareLaunches(const std::string& folder) {
  const Client client;
  const Binary binary = poly::Compile<float>("native");
  const auto kernel =
      client.Load(binary).Kernel<float*, int>(binary.lowered_names().begin()->first);
  const auto launch_kernel = FromDriver<decltype(cuLaunchKernel)>("cuLaunchKernel");
  CUfunction function = nullptr;
  FromDriver<decltype(cuKernelGetFunction)>("cuKernelGetFunction")(&function, kernel.handle());
  cudaStream_t stream = nullptr;
  example::Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  const LaunchConfig config = LaunchConfig(1, 256).Stream(stream);

  int n = 100;
  const example::DeviceArray<float> array(n);
  float* values = array.data();
  // Too few to fill the driver's queue, which would time the GPU and not the call.
  const auto per_launch = [&](auto launch, int launches = 200) {
    return [&, launch, launches] {
      example::Check(cudaStreamSynchronize(stream));
      const double seconds = Seconds([&] {
        for (int i = 0; i < launches; ++i) launch();
      });
      return seconds / launches;
    };
  };
  const auto bare = [&] {
    void* arguments[] = {static_cast<void*>(&values), &n};
    if (launch_kernel(function, 1, 1, 1, 256, 1, 1, 0, stream, arguments, nullptr) !=
        CUDA_SUCCESS) {
      throw std::runtime_error("cuLaunchKernel failed");
    }
  };

  std::ofstream(folder + "/idle.cuh") << "extern \"C\" __global__ void idle(float*, int) {}";
  const auto including = [] { return Source("idle.cu", "#include <idle.cuh>"); };
  const auto load_and_launch = [&](const Source& source) {
    client.Load(source).Kernel<float*, int>("idle").Launch(config, values, n);
  };
  const Source fixed = including().FixedIncludeFolder(folder);
  const Source watched = including().IncludeFolder(folder);
  Compare("The host's time for one launch", 501,
          {{"cuLaunchKernel", per_launch(bare)},
           {"Kernel::Launch", per_launch([&] { kernel.Launch(config, values, n); })},
           {"Load and launch, as examples/shipped does",
            per_launch([&] { poly::Evaluate(values, n, stream); })},
           {"Load and launch, with a fixed folder", per_launch([&] { load_and_launch(fixed); })},
           {"The same, making the Source each time",
            per_launch([&] { load_and_launch(including().FixedIncludeFolder(folder)); })}});
  Compare("With a folder that may change", 51,
          {{"cuLaunchKernel", per_launch(bare)},
           {"Load and launch", per_launch([&] { load_and_launch(watched); }, 20)}});
}

}  // namespace
}  // namespace cubind::benchmarks

int main() {
  std::string folder = std::filesystem::temp_directory_path() / "cubind-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return 1;
  const int code = example::Run([&] { cubind::benchmarks::CompareLaunches(folder); });
  std::filesystem::remove_all(folder);
  return code;
}
