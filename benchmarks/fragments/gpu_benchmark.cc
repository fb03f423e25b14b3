// What linking costs a kernel. Needs a GPU.
// Usage: gpu_benchmark [FOLDER OF examples/mandelbrot]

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

}  // namespace
}  // namespace cubind::benchmarks

int main(int argc, char** argv) {
  return example::Run([&] {
    const cubind::Client client;
    std::printf("Target %s\n", cubind::CurrentTarget().c_str());
    cubind::benchmarks::CompareMandelbrot(client, argc > 1 ? argv[1] : MANDELBROT_FOLDER);
  });
}
