#include <random>

#include "absl/strings/str_cat.h"
#include "benchmarks/service/harness.h"
#include "cache/keys.h"
#include "cache/result_cache.h"

namespace cubind::benchmarks {
namespace {

using Goal = Row::Goal;

double PeakMegabytes(const test::TestDaemon& daemon) {
  const std::string status = test::Contents(absl::StrCat("/proc/", daemon.id(), "/status"));
  return std::stod(status.substr(status.find("VmHWM:") + 6)) * 1024 / 1e6;
}

// Has the daemon compile one kernel, then stores its like under the keys of the others.
void Fill(test::TestDaemon& daemon, int entries) {
  Connection client(daemon.settings());
  const v1::Result first = Expect(v1::ORIGIN_COMPILED, client, PlainKernel(0));
  daemon.Stop();
  const auto store = LocalStore::Open(daemon.cache_folder(), uint64_t{10} << 30).value();
  ResultCache cache(*store);
  records::Entry entry = cache.GetEntry(Digest::FromBytes(first.key()).value()).value();
  records::Recipe recipe = cache.GetMessage<records::Recipe>(entry.recipe()).value();
  entry.mutable_outputs()->DeleteSubrange(1, entry.outputs_size() - 1);
  for (int number = 1; number < entries; ++number) {
    recipe.mutable_task()->mutable_compile()->set_text(PlainKernel(number).text.digest().bytes());
    const Blob code(absl::StrCat(first.output().data(), number));
    entry.mutable_outputs(0)->set_digest(code.digest().bytes());
    const Digest task = TaskKey(recipe.task(), "");
    cache.PutResult(task, ResultKey(task, ManifestDigest({}), ManifestDigest({})), recipe, {code},
                    entry);
  }
}

// Relocatable device code with that many bytes of data.
Blob LargeFragment(int megabytes) {
  const std::string text =
      absl::StrCat("__device__ long long data[", megabytes * 125'000, "] = {1};\n",
                   "__global__ void k(long long* x) { *x = data[*x]; }");
  return Blob(test::CompileDirectly({"large.cu", text, {"-arch=sm_90", "-rdc=true"}}).cubin);
}

}  // namespace

void MeasureEntries() {
  test::TestDaemon small;
  test::TestDaemon large;
  Fill(small, 10'000);
  Fill(large, 100'000);
  small.Start();
  const double start = Seconds([&] { large.Start(); });

  std::mt19937 random(1);
  const auto hits_among = [&](const test::TestDaemon& daemon, int entries) {
    return [&random, entries, client = std::make_shared<Connection>(daemon.settings())] {
      std::vector<double> times(500);
      for (double& time : times) {
        const SourceSpec source = PlainKernel(static_cast<int>(random() % entries));
        time = Seconds([&] { Expect(v1::ORIGIN_CACHE, *client, source); });
      }
      return Quantile(times, 0.5);
    };
  };
  const auto [many, few] = Medians(41, hits_among(large, 100'000), hits_among(small, 10'000));
  Report({"A random hit among 100,000 entries", "among 10,000", many, few, Goal::kAtMost, 1.2});
  Report({"The start of that daemon", "the target", start, 1, Goal::kAtMost, 1});
  Report({"Its peak memory", "the target", PeakMegabytes(large), 300, Goal::kAtMost, 1, "MB"});
}

void MeasureFragments() {
  double growth = 0;
  const auto link = [&](const Blob& fragment) {
    return [&growth, fragment] {
      const test::TestDaemon daemon;
      Connection client(daemon.settings());
      client.Describe().IgnoreError();
      const double before = PeakMegabytes(daemon);
      const BuildSpec spec{LinkSpec{{{"large.cubin", fragment}}}, {{.number = 90}}};
      const double seconds = Seconds([&] {
        const v1::Result result = std::move(client.Build(spec).value().at(0));
        if (!result.succeeded()) throw std::runtime_error(result.log());
      });
      growth = std::max(growth, PeakMegabytes(daemon) - before);
      return seconds;
    };
  };
  const Blob large = LargeFragment(100);
  const auto [long_time, short_time] = Medians(3, link(large), link(LargeFragment(10)));
  Report(
      {"Linking a 100 MB fragment into 100 MB", "10 MB", long_time, short_time, Goal::kAtMost, 12});
  Report({"The daemon's growth meanwhile", "the fragment", growth,
          static_cast<double>(large.size()) / 1e6, Goal::kAtMost, 3, "MB"});
}

}  // namespace cubind::benchmarks
