// Compiles a transpose for several tile sizes in parallel, times each, and keeps the best.

#include <chrono>
#include <optional>

#include "example.h"

namespace {

constexpr char kTranspose[] = R"(
extern "C" __global__ void transpose(const float* in, float* out, int n) {
  __shared__ float tile[TILE][TILE + 1];
  const int x = blockIdx.x * TILE, y = blockIdx.y * TILE, i = threadIdx.x;
  for (int j = threadIdx.y; j < TILE; j += blockDim.y) tile[j][i] = in[(y + j) * n + x + i];
  __syncthreads();
  for (int j = threadIdx.y; j < TILE; j += blockDim.y) out[(x + j) * n + y + i] = tile[i][j];
}
)";
constexpr int kSide = 4096;

using Transpose = cubind::Kernel<const float*, float*, int>;

// Checks the kernel, and returns the milliseconds of one run.
double Time(const Transpose& transpose, int tile, const example::DeviceArray<float>& in,
            const std::vector<float>& expected) {
  const example::DeviceArray<float> out(expected.size());
  const cubind::LaunchConfig config({kSide / tile, kSide / tile}, {tile, 8});
  transpose.Launch(config, in.data(), out.data(), kSide);
  example::ExpectEqual("tile " + std::to_string(tile), out.ToHost(), expected);

  constexpr int kRuns = 50;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kRuns; ++i) transpose.Launch(config, in.data(), out.data(), kSide);
  example::Check(cudaDeviceSynchronize());
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  return time.count() / kRuns;
}

void Tune(const cubind::Client& client, const std::vector<int>& tiles,
          const std::vector<cubind::Source>& sources) {
  const std::vector<cubind::Future<cubind::Module>> modules = client.LoadBatch(sources);

  // The candidates compile meanwhile.
  const std::vector<float> matrix = example::Numbers<float>(kSide * kSide, 1000003);
  std::vector<float> expected(matrix.size());
  for (size_t i = 0; i < matrix.size(); ++i) expected[i % kSide * kSide + i / kSide] = matrix[i];
  const example::DeviceArray<float> in(matrix);

  struct Candidate {
    Transpose kernel;
    int tile;
    double milliseconds;
  };
  std::optional<Candidate> best;
  for (size_t i = 0; i < tiles.size(); ++i) {
    const auto kernel = modules[i].Get().Kernel<const float*, float*, int>("transpose");
    const double milliseconds = Time(kernel, tiles[i], in, expected);
    std::printf("tile %d: %.3f ms\n", tiles[i], milliseconds);
    if (!best || milliseconds < best->milliseconds) best = {kernel, tiles[i], milliseconds};
  }
  std::printf("kept tile %d\n", best.value().tile);
}

}  // namespace

int main() {
  return example::Run([] {
    const cubind::Client client;
    const std::vector<int> tiles = {8, 16, 32, 64};
    std::vector<cubind::Source> sources(tiles.size(), cubind::Source("transpose.cu", kTranspose));
    for (size_t i = 0; i < tiles.size(); ++i) sources[i].Define("TILE", tiles[i]);
    if (cubind::HasGpu()) return Tune(client, tiles, sources);

    for (const auto& cubin : client.CompileBatch(sources, example::Target())) cubin.Get();
    std::printf("autotune: built %zu tile sizes; skipped the launch, as there is no GPU\n",
                tiles.size());
  });
}
