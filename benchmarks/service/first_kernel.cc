// first_kernel LIBRARY SOURCE CALLS
//
// Starts the driver, as every CUDA program has to. Then gets a cubin from NVRTC or from cubind's
// client, and prints the median seconds of the calls. The first includes loading the library.
// With no arguments, it only says whether there is a GPU.

#include <dlfcn.h>
#include <nvrtc.h>

#include <cstdio>
#include <string>
#include <vector>

#include "benchmarks/timing.h"

#define FIND(library, name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))

extern "C" size_t CompileWithCubind(const char* source);

namespace {

size_t CompileWithNvrtc(void* nvrtc, const char* source) {
  nvrtcProgram program = nullptr;
  const char* option = "-arch=sm_90";
  size_t size = 0;
  FIND(nvrtc, nvrtcCreateProgram)(&program, source, "saxpy.cu", 0, nullptr, nullptr);
  FIND(nvrtc, nvrtcCompileProgram)(program, 1, &option);
  FIND(nvrtc, nvrtcGetCUBINSize)(program, &size);
  FIND(nvrtc, nvrtcGetCUBIN)(program, std::string(size, '\0').data());
  FIND(nvrtc, nvrtcDestroyProgram)(&program);
  return size;
}

}  // namespace

int main(int argc, char** argv) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr || reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"))(0) != 0)
    return 1;
  if (argc != 4) return 0;

  std::vector<double> times(std::stoul(argv[3]));
  void* library = nullptr;
  for (double& time : times) {
    bool has_code = false;
    time = cubind::benchmarks::Seconds([&] {
      if (library == nullptr) library = dlopen(argv[1], RTLD_LAZY);
      if (library == nullptr) return;
      const auto cubind = FIND(library, CompileWithCubind);
      has_code = (cubind != nullptr ? cubind(argv[2]) : CompileWithNvrtc(library, argv[2])) > 0;
    });
    if (library == nullptr) std::fprintf(stderr, "%s\n", dlerror());
    if (!has_code) return 1;
  }
  std::printf("%.9f\n", cubind::benchmarks::Quantile(times, 0.5));
}
