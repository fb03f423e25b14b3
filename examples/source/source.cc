// NVRTC alone: options, the log of an error, PTX, a launch.

#include "example.h"

namespace {

constexpr char kPower[] = R"(
#include "multiply.h"

template <typename T>
__global__ void power(T* values) {
  T result = 1;
  for (int i = 0; i < EXPONENT; ++i) result = multiply(result, values[threadIdx.x]);
  values[threadIdx.x] = result;
}
)";

void ShowError(const cubind::Client& client, const cubind::Source& source) {
  try {
    client.Compile(source, example::Target());
  } catch (const cubind::Error& error) {
    if (error.code() != cubind::ErrorCode::kBuildFailed) throw;
    std::printf("Without EXPONENT, the compiler says:\n%s\n", error.log().c_str());
    return;
  }
  throw std::runtime_error("the source compiled without EXPONENT");
}

}  // namespace

int main() {
  return example::Run([] {
    const cubind::Client client;
    cubind::Source source("power.cu", kPower);
    source.Header("multiply.h", "__device__ auto multiply(auto a, auto b) { return a * b; }")
        .Option("-std=c++20")
        .NameExpression("power<int>");
    ShowError(client, source);

    source.Define("EXPONENT", 3);
    const cubind::Binary ptx = client.Compile(source, example::Target(), cubind::Format::kPtx);
    std::printf("With it, power<int> is %s:\n%s\n", ptx.lowered_names().at("power<int>").c_str(),
                ptx.data().c_str());
    if (!cubind::HasGpu()) return example::BuildOnly(client, "power<int>", source);

    std::vector<int> values = example::Numbers<int>(256, 256);
    const example::DeviceArray<int> device_values(values);
    const auto power = client.Load(source).Kernel<int*>("power<int>");
    power.Launch(cubind::LaunchConfig(1, values.size()), device_values.data());

    for (int& x : values) x = x * x * x;
    example::ExpectEqual("power<int>", device_values.ToHost(), values);
  });
}
