#include <memory>
#include <stdexcept>
#include <thread>

#include "absl/strings/str_cat.h"
#include "benchmarks/service/harness.h"

namespace cubind::benchmarks {
namespace {

using Goal = Row::Goal;

constexpr int kVariants = 64;
constexpr int kProcesses = 16;

double TimeMiss(Connection& client, const SourceSpec& source) {
  return Seconds([&] { Expect(v1::ORIGIN_COMPILED, client, source); });
}

void AwaitPch(Connection& client, uint64_t count) {
  if (!test::Eventually([&] { return client.GetStats()->precompiled_headers() >= count; })) {
    throw std::runtime_error("the daemon made no precompiled header");
  }
}

double TimeBatch(Connection& client, int prologue, int first) {
  return Seconds([&] {
    std::vector<std::jthread> threads(kVariants);
    for (int i = 0; i < kVariants; ++i) {
      threads[i] = std::jthread([&, i] { TimeMiss(client, CubKernel(prologue, first + i)); });
    }
  });
}

double TimeProcesses() {
  return Seconds([] {
    constexpr int kShare = kVariants / kProcesses;
    std::vector<std::unique_ptr<test::Process>> processes(kProcesses);
    for (int i = 0; i < kProcesses; ++i) {
      // Hiding the GPU spares each the start of the driver.
      processes[i] = std::make_unique<test::Process>(test::Command{
          {OwnPath(), "--compile-variants", "0", absl::StrCat(i * kShare), absl::StrCat(kShare)},
          {{"CUDA_VISIBLE_DEVICES", ""}}});
    }
    for (const auto& process : processes) {
      if (process->Wait().code != 0) throw std::runtime_error(process->err());
    }
  });
}

}  // namespace

int CompileVariants(int prologue, int first, int count) {
  for (int i = 0; i < count; ++i) TimeNvrtc(CubKernel(prologue, first + i));
  return 0;
}

void MeasureMisses() {
  const test::OwnDaemon daemon;
  daemon.Export();
  Connection client({});
  int number = 0;
  const auto [small, small_nvrtc] = Medians(
      61, [&] { return TimeMiss(client, PlainKernel(++number)); },
      [&] { return TimeNvrtc(PlainKernel(number)); });
  Report({"Miss, small kernel", "NVRTC in a warm process", small, small_nvrtc, Goal::kAtMost, 1.1});

  // Here no spare worker is made ready between two jobs.
  const auto series = [&](const std::function<double()>& one) {
    return [one] {
      return Seconds([&] {
        for (int i = 0; i < 200; ++i) one();
      });
    };
  };
  const auto [many, many_nvrtc] =
      Medians(1, series([&] { return TimeMiss(client, PlainKernel(++number)); }),
              series([&] { return TimeNvrtc(PlainKernel(++number)); }));
  Report({"200 small misses back to back", "NVRTC in a warm process", many, many_nvrtc,
          Goal::kAtMost, 1.1});

  const Words includes = test::ToolkitIncludes();
  const auto cold_miss = [&] {
    client.Clear().IgnoreError();
    Connection newcomer({});
    return TimeMiss(newcomer, CubKernel(++number, 0, includes));
  };
  const auto direct = [&] { return TimeNvrtc(CubKernel(0, ++number)); };
  const auto [cold, cold_nvrtc] = Medians(5, cold_miss, direct);
  Report({"Miss, CUB, headers new to the server", "NVRTC in a warm process", cold, cold_nvrtc,
          Goal::kAtMost, 1.1});

  const auto new_body = [&] { return TimeMiss(client, CubKernel(0, ++number, includes)); };
  new_body();
  new_body();
  AwaitPch(client, 1);
  const auto [known, known_nvrtc] = Medians(5, new_body, direct);
  Report({"Miss, CUB, a known prologue with a new body", "NVRTC in a warm process", known,
          known_nvrtc, Goal::kFaster, 3.5});
}

void MeasureBatches() {
  const test::OwnDaemon daemon(test::Variables{{"CUBIND_WORKERS", absl::StrCat(kProcesses)}});
  daemon.Export();
  Connection client({});
  client.Describe().IgnoreError();
  const double processes = TimeProcesses();
  Report({"64 CUB variants as one batch, a new prologue", "NVRTC in 16 processes",
          TimeBatch(client, 0, 0), processes, Goal::kAtMost, 1});
  AwaitPch(client, 1);
  Report({"The same with a known prologue", "NVRTC in 16 processes",
          TimeBatch(client, 0, kVariants), processes, Goal::kFaster, 3});
}

}  // namespace cubind::benchmarks
