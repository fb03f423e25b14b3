// A compute-bound kernel whose formula is a fragment of its own. Usage: mandelbrot [PICTURE.ppm]

#include <cmath>
#include <fstream>

#include "example.h"
#include "mandelbrot_fragments.h"

namespace {

constexpr int kWidth = 1024;
constexpr int kHeight = 768;
constexpr int kMaxSteps = 256;

int StepsOnCpu(int column, int row) {
  const float scale = 3.0F / kWidth;
  const int from_middle = row - kHeight / 2;
  const float real = std::fma(static_cast<float>(column), scale, -2.2F);
  const float imaginary = static_cast<float>(from_middle) * scale;
  float x = 0;
  float y = 0;
  int steps = 0;
  for (; steps < kMaxSteps && std::fma(x, x, y * y) <= 4.0F; ++steps) {
    const float next_x = std::fma(x, x, std::fma(-y, y, real));
    y = std::fma(x + x, y, imaginary);
    x = next_x;
  }
  return steps;
}

void WritePicture(const std::string& path, const std::vector<int>& counts) {
  std::ofstream file(path, std::ios::binary);
  file << "P6\n" << kWidth << ' ' << kHeight << "\n255\n";
  for (const int steps : counts) {
    const double glow = steps == kMaxSteps ? 0 : std::log1p(steps) / std::log(kMaxSteps);
    for (const double power : {1.6, 1.1, 0.6}) {
      file.put(static_cast<char>(std::lround(255 * std::pow(glow, power))));
    }
  }
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
  std::printf("wrote %s\n", path.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  return example::Run([&] {
    const cubind::Client client;
    const cubind::Link link({mandelbrot::Escape(), mandelbrot::Square()});
    if (!cubind::HasGpu()) return example::BuildOnly(client, "mandelbrot", link);

    const example::DeviceArray<int> counts(size_t{kWidth} * kHeight);
    const auto escape = client.Load(link).Kernel<int*, int, int, int>("escape");
    escape.Launch(cubind::LaunchConfig({kWidth / 16, kHeight / 16}, {16, 16}), counts.data(),
                  kWidth, kHeight, kMaxSteps);

    std::vector<int> expected;
    for (int row = 0; row < kHeight; ++row) {
      for (int column = 0; column < kWidth; ++column) expected.push_back(StepsOnCpu(column, row));
    }
    const std::vector<int> picture = counts.ToHost();
    example::ExpectEqual("mandelbrot", picture, expected);
    WritePicture(argc > 1 ? argv[1] : "mandelbrot.ppm", picture);
  });
}
