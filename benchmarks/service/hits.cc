#include <atomic>
#include <iostream>
#include <stdexcept>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/cuda/toolchain_layout.h"
#include "benchmarks/service/bare_call.h"
#include "benchmarks/service/harness.h"

namespace cubind::benchmarks {
namespace {

using Call = std::function<void()>;
using Goal = Row::Goal;

// The usual set-up: the user's own daemon, with as many workers as it chooses.
test::Variables Defaults() {
  return {{"CUBIND_WORKERS", absl::StrCat(std::thread::hardware_concurrency())}};
}

Call HitOf(const SourceSpec& source) {
  const auto client = std::make_shared<Connection>(Settings());
  return [client, source] { Expect(v1::ORIGIN_CACHE, *client, source); };
}

std::vector<double> Times(int count, const Call& call) {
  std::vector<double> times(count);
  for (double& time : times) time = Seconds(call);
  return times;
}

double CallsPerSecond(const std::function<Call()>& connect) {
  constexpr int kClients = 16;
  constexpr int kCalls = 1000;
  std::vector<Call> calls(kClients);
  for (Call& call : calls) (call = connect())();
  return kClients * kCalls / Seconds([&] {
           std::vector<std::jthread> threads;
           for (const Call& call : calls) threads.emplace_back([&call] { Times(kCalls, call); });
         });
}

double Run(const test::Command& command, std::string* out = nullptr) {
  return Seconds([&] {
    const test::Finished finished = test::Execute(command);
    if (finished.code != 0) throw std::runtime_error(finished.err);
    if (out != nullptr) *out = finished.out;
  });
}

void MeasurePlainHits() {
  const test::TempFolder folder;
  const test::Process bare({{OwnPath(), "--serve-bare", folder / "socket"}});
  test::Eventually([&] { return !bare.out().empty(); });
  const Call hit = HitOf(PlainKernel(0));
  const Call call = ConnectBare(folder / "socket");
  const auto [ours, theirs] = Medians(
      41, [&] { return Quantile(Times(200, hit), 0.5); },
      [&] { return Quantile(Times(200, call), 0.5); });
  Report({"Hit, 16 KiB, no headers", "a bare gRPC call", ours, theirs, Goal::kAtMost, 1.3});
  const auto [our_rate, their_rate] = Medians(
      3, [&] { return CallsPerSecond([] { return HitOf(PlainKernel(0)); }); },
      [&] { return CallsPerSecond([&] { return ConnectBare(folder / "socket"); }); });
  Report({"The same from 16 clients", "bare gRPC calls", our_rate, their_rate, Goal::kAtLeast, 0.7,
          "/s"});
}

void MeasureCubHits(const test::OwnDaemon& daemon) {
  const test::TempFolder folder;
  Connection client({});
  const SourceSpec own_headers = CubKernel(0, 0, test::ToolkitIncludes());
  const SourceSpec toolkit_headers = CubKernel(0, 0);
  TimeNvrtc(PlainKernel(0));
  const double nvrtc =
      Quantile({TimeNvrtc(own_headers), TimeNvrtc(own_headers), TimeNvrtc(own_headers)}, 0.5);
  for (const SourceSpec* source : {&own_headers, &toolkit_headers}) {
    const char* whose = source == &own_headers ? "the client's" : "the server's";
    Expect(v1::ORIGIN_COMPILED, client, *source);
    Report({absl::StrCat("Hit, CUB, ", whose, " headers confirmed"), "NVRTC",
            Quantile(Times(200, HitOf(*source)), 0.5), nvrtc, Goal::kFaster, 300});

    Words words = {"compile", folder.Write("reduce.cu", std::string(source->text.data())),
                   "--arch=sm_90", "-o", folder / "reduce.cubin"};
    words.insert(words.end(), source->options.begin(), source->options.end());
    Run(daemon.Client(words));
    Report({"The same from a new `cubind compile`", "NVRTC",
            Quantile(Times(21, [&] { Run(daemon.Client(words)); }), 0.5), nvrtc, Goal::kFaster,
            source == &own_headers ? 100.0 : 30.0});
  }
}

void MeasureStart(const test::OwnDaemon& daemon) {
  const test::TempFolder folder;
  const test::Command hit =
      daemon.Client({"compile", folder.Write("k.cu", std::string(PlainKernel(0).text.data())),
                     "--arch=sm_90", "-o", folder / "k.cubin"});
  Run(hit);
  const auto after_stop = [&] {
    Run(daemon.Client({"stop"}));
    return Run(hit);
  };
  const auto [stopped, running] = Medians(21, after_stop, [&] { return Run(hit); });
  Report({"A `cubind compile` that hits, with the daemon stopped", "with it running", stopped,
          running, Goal::kAtMost, 4});
}

void MeasureHitsUnderLoad(const test::OwnDaemon& daemon) {
  const Call hit = HitOf(PlainKernel(0));
  const auto back_to_back = [&] { return Quantile(Times(10'000, hit), 0.99); };
  const double idle = back_to_back();
  const unsigned workers = std::thread::hardware_concurrency();
  std::atomic<int> next = 1000;
  std::vector<std::jthread> load(2 * workers);
  for (std::jthread& thread : load) {
    thread = std::jthread([&](const std::stop_token& stop) {
      Connection client({});
      while (!stop.stop_requested()) Expect(v1::ORIGIN_COMPILED, client, CubKernel(next++, 0));
    });
  }
  test::Eventually([&] { return daemon.stats().running_jobs() == workers; });
  Report({"Hits while every worker is busy, 99th percentile", "hits when idle", back_to_back(),
          idle, Goal::kAtMost, 5});
  for (std::jthread& thread : load) thread.request_stop();
}

}  // namespace

void MeasureHits() {
  const test::OwnDaemon daemon(Defaults());
  daemon.Export();
  Connection client({});
  Expect(v1::ORIGIN_COMPILED, client, PlainKernel(0));
  MeasurePlainHits();
  MeasureCubHits(daemon);
  MeasureStart(daemon);
  MeasureHitsUnderLoad(daemon);
}

void MeasureDriverCache() {
  const test::OwnDaemon daemon(Defaults());
  const test::TempFolder cache;
  const std::string folder(FolderOf(OwnPath()));
  const std::string nvrtc = FindToolchains(test::Toolkit()).value().at(0).nvrtc;
  const auto ask = [&](const std::string& library, const char* calls) {
    test::Command command{
        {folder + "first_kernel", library, std::string(PlainKernel(0).text.data()), calls},
        daemon.environment()};
    command.environment.insert({{"CUDA_CACHE_DISABLE", "0"}, {"CUDA_CACHE_PATH", cache.path()}});
    std::string seconds;
    Run(command, &seconds);
    return std::stod(seconds);
  };
  if (test::Execute({{folder + "first_kernel"}}).code != 0) {
    std::cerr << "There is no GPU, so the cases with the driver's cache are skipped.\n";
    return;
  }
  const std::string plugin = folder + "libfirst_kernel_client.so";
  const double warm_hit = ask(plugin, "1001");
  Report({"Hit, 16 KiB, both warm", "NVRTC with the driver's cache", warm_hit, ask(nvrtc, "51"),
          Goal::kFaster, 30});
  const auto [ours, theirs] = Medians(
      7, [&] { return ask(plugin, "1"); }, [&] { return ask(nvrtc, "1"); });
  Report({"The first kernel of a new process", "NVRTC with the driver's cache", ours, theirs,
          Goal::kFaster, 1.5});
}

}  // namespace cubind::benchmarks
