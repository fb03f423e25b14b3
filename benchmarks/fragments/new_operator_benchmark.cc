// How soon a CUB kernel is ready with an operator that no cache has seen. Needs no GPU.

#include <cubind/cubind.h>
#include <nvrtc.h>

#include <fstream>
#include <random>
#include <sstream>
#include <stdexcept>

#include "benchmark_fragments.h"
#include "benchmarks/fragments/compare.h"

namespace cubind::benchmarks {
namespace {

std::string NewOperator() {
  return "extern \"C\" __device__ float combine(float a, float b) { return a + b + " +
         std::to_string(std::random_device()()) + ".0f; }\n";
}

void CompileDirectly(const std::string& text) {
  const char* options[] = {"-arch=sm_90", "-I" TOOLKIT "/include", "-I" TOOLKIT "/include/cccl"};
  nvrtcProgram program = nullptr;
  nvrtcResult result = nvrtcCreateProgram(&program, text.c_str(), "both.cu", 0, nullptr, nullptr);
  if (result == NVRTC_SUCCESS) result = nvrtcCompileProgram(program, std::size(options), options);
  nvrtcDestroyProgram(&program);
  if (result != NVRTC_SUCCESS) throw std::runtime_error(nvrtcGetErrorString(result));
}

double TimeMiss(const cubind::Client& client, const cubind::Program& program) {
  return Seconds([&] {
    if (client.Compile(program, "sm_90").origin() != cubind::Origin::kCompiled) {
      throw std::runtime_error("the operator was not new");
    }
  });
}

void Run() {
  std::stringstream kernel;
  if (!(kernel << std::ifstream(REDUCE_SOURCE).rdbuf())) {
    throw std::runtime_error("cannot read " REDUCE_SOURCE);
  }
  const cubind::Client client;
  const auto linked = [&] {
    return TimeMiss(client, cubind::Link({Reduce(), cubind::Source("op.cu", NewOperator())}));
  };
  const auto direct = [&] {
    return Seconds([&] { CompileDirectly(kernel.str() + NewOperator()); });
  };
  const auto served = [&] {
    return TimeMiss(client, cubind::Source("both.cu", kernel.str() + NewOperator()));
  };
  Compare("A CUB reduction with a new operator, for sm_90", 9,
          {{"the operator compiled and linked by cubind", linked},
           {"both compiled by NVRTC in this process", direct},
           {"both compiled by cubind", served}});
}

}  // namespace
}  // namespace cubind::benchmarks

int main() try {
  cubind::benchmarks::Run();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
