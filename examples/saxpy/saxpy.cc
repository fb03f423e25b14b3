// One kernel that iterates, linked with each of several computations.

#include "example.h"
#include "saxpy_fragments.h"

namespace {

using Formula = saxpy::ComputeFormula;

void Try(const cubind::Client& client, Formula formula, float (*on_cpu)(float, float, float)) {
  // The formula is a run-time value here. saxpy::Compute<Formula::Scale>() fixes it when compiled.
  const cubind::EmbeddedFragment& compute = saxpy::Compute(formula);
  const cubind::Link link({saxpy::Iterate(), compute});
  if (!cubind::HasGpu()) return example::BuildOnly(client, compute.name, link);

  constexpr int kCount = 1 << 20;
  const std::vector<float> x = example::Numbers<float>(kCount, 101);
  std::vector<float> y = example::Numbers<float>(kCount, 37);
  const example::DeviceArray<float> device_x(x);
  const example::DeviceArray<float> device_y(y);

  const auto iterate = client.Load(link).Kernel<float, const float*, float*, int>("iterate");
  iterate.Launch(cubind::LaunchConfig(512, 256), 2.0F, device_x.data(), device_y.data(), kCount);

  for (int i = 0; i < kCount; ++i) y[i] = on_cpu(2.0F, x[i], y[i]);
  example::ExpectEqual(compute.name, device_y.ToHost(), y);
}

}  // namespace

int main() {
  return example::Run([] {
    const cubind::Client client;
    Try(client, Formula::Saxpy, [](float a, float x, float y) { return a * x + y; });
    Try(client, Formula::Scale, [](float a, float x, float /*y*/) { return a * x; });
    Try(client, Formula::Multiply, [](float a, float x, float y) { return a * x * y; });
  });
}
