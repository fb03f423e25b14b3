#include "benchmarks/service/harness.h"

#include <iostream>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace cubind::benchmarks {
namespace {

std::string Amount(double value, const std::string& unit) {
  if (unit != "s") return absl::StrFormat("%.0f %s", value, unit);
  if (value < 1e-3) return absl::StrFormat("%.0f µs", value * 1e6);
  return value < 1 ? absl::StrFormat("%.3g ms", value * 1e3) : absl::StrFormat("%.2f s", value);
}

}  // namespace

void PrintTableHead() {
  std::cout << "| Case | cubind | Baseline | Its figure | Ratio | Target | |\n"
               "|---|---|---|---|---|---|---|\n";
}

void Report(const Row& row) {
  const char* faster = row.goal == Row::Goal::kFaster ? " faster" : "";
  std::cout << absl::StrFormat("| %s | %s | %s | %s | %.*f×%s | %s %g× | %s |", row.name,
                               Amount(row.cubind, row.unit), row.baseline_name,
                               Amount(row.baseline, row.unit),
                               row.ratio() < 10   ? 2
                               : row.ratio() < 20 ? 1
                                                  : 0,
                               row.ratio(), faster, row.goal == Row::Goal::kAtMost ? "≤" : "≥",
                               row.target, row.is_met() ? "met" : "missed")
            << std::endl;
}

std::string OwnPath() { return RealPath("/proc/self/exe").value(); }

std::pair<double, double> Medians(int rounds, const std::function<double()>& first,
                                  const std::function<double()>& second) {
  std::vector<double> firsts;
  std::vector<double> seconds;
  for (int round = 0; round < rounds; ++round) {
    firsts.push_back(first());
    seconds.push_back(second());
  }
  return {Quantile(firsts, 0.5), Quantile(seconds, 0.5)};
}

SourceSpec PlainKernel(int number) {
  return {.name = "saxpy.cu",
          .text = Blob(absl::StrCat(R"(
__device__ float table[3072] = {1};
extern "C" __global__ void saxpy(float a, const float* x, float* y) {
  y[threadIdx.x] += a * x[threadIdx.x] + table[threadIdx.x] + )",
                                    number, ";\n}\n"))};
}

SourceSpec CubKernel(int prologue, int body, Words options) {
  return {.name = "reduce.cu",
          .text = Blob(absl::StrCat("#define PROLOGUE ", prologue, R"(
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
extern "C" __global__ void sort_and_sum(const int* in, int* out) {
  using Sort = cub::BlockRadixSort<int, 128, 2>;
  using Reduce = cub::BlockReduce<int, 128>;
  __shared__ union { Sort::TempStorage sort; Reduce::TempStorage reduce; } storage;
  int keys[2] = {in[threadIdx.x], in[threadIdx.x + 128]};
  Sort(storage.sort).Sort(keys);
  __syncthreads();
  *out = Reduce(storage.reduce).Sum(keys[0] + )",
                                    body, ");\n}\n")),
          .options = std::move(options)};
}

v1::Result Expect(v1::Origin origin, Connection& client, const SourceSpec& source) {
  v1::Result result = std::move(client.Build({source, {{.number = 90}}}).value().at(0));
  if (!result.succeeded() || result.origin() != origin) {
    throw std::runtime_error("unexpected " + v1::Origin_Name(result.origin()) + " " + result.log());
  }
  return result;
}

double TimeNvrtc(const SourceSpec& source) {
  test::DirectSource direct{source.name, std::string(source.text.data()), test::ToolkitIncludes()};
  direct.options.emplace_back("-arch=sm_90");
  return Seconds([&] {
    const test::DirectResult result = test::CompileInThisProcess(direct);
    if (!result.succeeded) throw std::runtime_error(result.log);
  });
}

}  // namespace cubind::benchmarks
