// Two embedded fatbins and an expression that arrives at run time, in the input's precision.

#include <algorithm>
#include <type_traits>

#include "composition_fragments.h"
#include "example.h"

namespace {

// With a T that the matrices lack, this does not compile.
template <typename T>
cubind::Link Compose(const std::string& expression) {
  const std::string type = std::is_same_v<T, float> ? "float" : "double";
  const cubind::Source apply("apply.cu", "extern \"C\" __device__ " + type + " apply(" + type +
                                             " x) { return " + expression + "; }");
  return cubind::Link({composition::Transform<T>(), composition::Clamp<T>(), apply});
}

template <typename T>
void Try(const cubind::Client& client, std::vector<T> values) {
  const std::string what = composition::Transform<T>().name;
  const cubind::Link link = Compose<T>("x * x - 3 * x");
  if (!cubind::HasGpu()) return example::BuildOnly(client, what, link);

  const T limit = 5000;
  const int count = static_cast<int>(values.size());
  const example::DeviceArray<T> device_values(values);
  const auto transform = client.Load(link).Kernel<T*, int, T>("transform");
  transform.Launch(cubind::LaunchConfig((count + 255) / 256, 256), device_values.data(), count,
                   limit);

  for (T& x : values) x = std::min(x * x - 3 * x, limit);
  example::ExpectEqual(what, device_values.ToHost(), values);
}

}  // namespace

int main() {
  return example::Run([] {
    const cubind::Client client;
    Try(client, example::Numbers<float>(100000, 97));
    Try(client, example::Numbers<double>(100000, 97));
  });
}
