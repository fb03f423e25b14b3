// Uses the library in this folder, as its users would.

#include "example.h"
#include "poly.h"

namespace {

template <typename T>
void Show() {
  const cubind::Binary cubin = poly::Compile<T>(example::Target());
  const std::string& what = cubin.lowered_names().begin()->first;
  std::printf("%s: code %zx, %s\n", what.c_str(), std::hash<std::string>()(cubin.data()),
              ToString(cubin.origin()));
  if (!cubind::HasGpu()) {
    std::printf("%s: skipped the launch, as there is no GPU\n", what.c_str());
    return;
  }
  std::vector<T> values = example::Numbers<T>(1000, 100);
  const example::DeviceArray<T> device_values(values);
  poly::Evaluate(device_values.data(), static_cast<int>(values.size()));
  for (T& x : values) x = x * x * x + x * x + x + 1;
  example::ExpectEqual(what, device_values.ToHost(), values);
}

}  // namespace

int main() {
  return example::Run([] {
    Show<int>();
    Show<float>();
  });
}
