// Instantiates the templates of the public headers, for each compiler that must accept them.

#include <cubind/cubind.h>

#include <array>
#include <vector>

struct Extent {
  unsigned x, y, z;
};

enum class Mode { kFast };

int UseEverything(const cubind::Client& client, const cubind::EmbeddedFragment& embedded) {
  const cubind::Source source = cubind::Source("k.cu", "").Define("N", 0).Define("B", true);
  const cubind::Module loaded = client.Load(cubind::Link({embedded, source}));
  const auto kernel = loaded.Kernel<float, const float*, Extent>("k");
  kernel.Launch(cubind::LaunchConfig(Extent{1, 2, 3}, {8, 8U}).Cluster(2), 1.0F, nullptr, {});
  const cubind::Occupancy best = kernel.BestBlockSize();
  kernel.SetAttribute(cubind::KernelAttribute::kSharedCarveout, best.blocks);
  loaded.Kernel<>(cubind::Instantiate<Extent, float>("k", 1, 2UL, true, Mode::kFast, "int"));
  loaded.Kernel<>(cubind::Instantiate("k")).Launch(cubind::LaunchConfig(1, 1).Priority(0));
  loaded.Kernel<>("idle").Launch({std::size_t{1}, 32});
  loaded.Variable<std::array<int, 2>>("table").Write({1, 2});

  const std::vector<cubind::Source> sources = {source};
  client.Load(client.CompileBatch(sources, "sm_90").at(0).Get());
  return client.LoadBatch({source, cubind::Link({source})}).at(0).Get().Variable<int>("n").Read();
}
