#include "poly.h"

#include "poly_headers.h"

namespace poly {
namespace {

constexpr int kDegree = 3;
constexpr int kThreads = 256;

const cubind::Client& SharedClient() {
  static const cubind::Client client;
  return client;
}

template <typename T>
const std::string& KernelName() {
  static const std::string name = cubind::Instantiate<T>("poly::EvaluateAll", kDegree);
  return name;
}

template <typename T>
const cubind::Source& KernelSource() {
  static const cubind::Source source = cubind::Source("poly.cu", "#include <poly/evaluate.cuh>")
                                           .IncludeFolder(Headers())
                                           .StandardHeaders()
                                           .NameExpression(KernelName<T>());
  return source;
}

}  // namespace

template <typename T>
void Evaluate(T* values, int n, CUstream_st* stream) {
  const cubind::Module loaded = SharedClient().Load(KernelSource<T>());
  loaded.Kernel<T*, int>(KernelName<T>())
      .Launch(cubind::LaunchConfig(n / kThreads + 1, kThreads).Stream(stream), values, n);
}

template <typename T>
cubind::Binary Compile(const std::string& target) {
  return SharedClient().Compile(KernelSource<T>(), target);
}

template void Evaluate(int*, int, CUstream_st*);
template void Evaluate(float*, int, CUstream_st*);
template cubind::Binary Compile<int>(const std::string&);
template cubind::Binary Compile<float>(const std::string&);

}  // namespace poly
