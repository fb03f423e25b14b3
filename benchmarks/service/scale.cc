#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <latch>
#include <map>
#include <random>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "benchmarks/service/harness.h"
#include "cache/keys.h"
#include "cache/local/local_store.h"
#include "cache/tier.h"
#include "server/tool/tool.h"

namespace cubind::benchmarks {
namespace {

using Goal = Row::Goal;

double PeakMegabytes(const auto& daemon) {
  const std::string status = test::Contents(absl::StrCat("/proc/", daemon.id(), "/status"));
  return std::stod(status.substr(status.find("VmHWM:") + 6)) * 1024 / 1e6;
}

// Waits until the daemon has done compacting, and the kernel writing, what earlier steps left.
void AwaitRest(const auto& daemon) {
  clockid_t clock{};
  if (clock_getcpuclockid(daemon.id(), &clock) != 0) throw std::runtime_error("no daemon");
  const auto time_used = [clock] {
    timespec time{};
    clock_gettime(clock, &time);
    return absl::DurationFromTimespec(time);
  };
  const auto is_idle = [&] {
    sync();
    const absl::Duration before = time_used();
    absl::SleepFor(absl::Milliseconds(500));
    return time_used() - before < absl::Milliseconds(20);
  };
  if (!test::Eventually(is_idle)) throw std::runtime_error("the daemon stays busy");
}

// Has the daemon compile one kernel, then stores its like under the keys of the others.
void Fill(test::TestDaemon& daemon, int entries) {
  Connection client(daemon.settings());
  const v1::Result first = Expect(v1::ORIGIN_COMPILED, client, PlainKernel(0));
  daemon.Stop();
  const auto store = LocalStore::Open(daemon.cache_folder(), uint64_t{10} << 30).value();
  Tier cache(*store);
  records::Entry entry = cache.GetEntry(Digest::FromBytes(first.key()).value()).value();
  records::Recipe recipe = cache.GetMessage<records::Recipe>(entry.recipe()).value();
  entry.mutable_outputs()->DeleteSubrange(1, entry.outputs_size() - 1);
  for (int number = 1; number < entries; ++number) {
    recipe.mutable_task()->mutable_compile()->set_text(PlainKernel(number).text.digest().bytes());
    const Blob code(absl::StrCat(first.output().data(), number));
    entry.mutable_outputs(0)->set_digest(code.digest().bytes());
    const Digest task = Tool::Of(recipe.task())->KeyOf(recipe.task(), "");
    cache.PutResult(task, ResultKey(task, ManifestDigest({}), ManifestDigest({})), recipe, {code},
                    entry);
  }
}

// A trial that gives the median of some hits among the first `entries` kernels.
std::function<double()> RandomHits(const test::TestDaemon& daemon, int entries, v1::Origin origin) {
  return [entries, origin, random = std::make_shared<std::mt19937>(1),
          client = std::make_shared<Connection>(daemon.settings())] {
    std::vector<double> times(500);
    for (double& time : times) {
      const SourceSpec source = PlainKernel(static_cast<int>((*random)() % entries));
      time = Seconds([&] { Expect(origin, *client, source); });
    }
    return Quantile(times, 0.5);
  };
}

// Relocatable device code with that many bytes of data.
Blob LargeFragment(int megabytes) {
  const std::string text =
      absl::StrCat("__device__ long long data[", megabytes * 125'000, "] = {1};\n",
                   "__global__ void k(long long* x) { *x = data[*x]; }");
  return Blob(test::CompileInThisProcess({"large.cu", text, {"-arch=sm_90", "-rdc=true"}}).cubin);
}

}  // namespace

void MeasureEntries() {
  test::TestDaemon small;
  test::TestDaemon large;
  Fill(small, 10'000);
  Fill(large, 100'000);
  small.Start();
  const double start = Seconds([&] { large.Start(); });
  AwaitRest(large);

  const auto [many, few] = Medians(41, RandomHits(large, 100'000, v1::ORIGIN_CACHE),
                                   RandomHits(small, 10'000, v1::ORIGIN_CACHE));
  Report({"A random hit among 100,000 entries", "among 10,000", many, few, Goal::kAtMost, 1.2});
  Report({"The start of that daemon", "the target", start, 1, Goal::kAtMost, 1});
  Report({"Its peak memory", "the target", PeakMegabytes(large), 300, Goal::kAtMost, 1, "MB"});
}

void MeasurePacks() {
  const test::TempFolder folder;
  test::TestDaemon small;
  test::TestDaemon large;
  Fill(small, 10'000);
  Fill(large, 100'000);
  small.Start();
  large.Start();
  const auto pack_of = [&](int entries) { return folder / absl::StrCat(entries); };
  std::map<int, double> megabytes;
  const auto time = [&](const auto& daemon, const char* command, int entries) {
    AwaitRest(daemon);
    const double seconds = Seconds([&] {
      const test::Finished finished = test::Execute(daemon.Client({command, pack_of(entries)}));
      if (finished.code != 0) throw std::runtime_error(finished.err);
    });
    if (daemon.stats().entries() != static_cast<uint64_t>(entries))
      throw std::runtime_error("the pack lost entries");
    megabytes[entries] = PeakMegabytes(daemon);
    return seconds;
  };
  const auto compare = [&](const char* name, const std::function<double(int)>& trial) {
    const auto [many, few] = Medians(
        3, [&] { return trial(100'000); }, [&] { return trial(10'000); });
    Report({absl::StrCat(name, " of 100,000 entries"), "10,000", many, few, Goal::kAtMost, 10});
    Report({"Its peak memory", "10,000", megabytes[100'000], megabytes[10'000], Goal::kAtMost, 10,
            "MB"});
  };
  compare("Export", [&](int entries) {
    std::filesystem::remove(pack_of(entries));
    return time(entries == 10'000 ? small : large, "export", entries);
  });
  compare("Import", [&](int entries) {
    const test::OwnDaemon daemon;
    test::Execute(daemon.Client({"stats"}));
    return time(daemon, "import", entries);
  });

  test::TestDaemon small_pack({"--packs", folder / "10000"});
  test::TestDaemon large_pack({"--packs", folder / "100000"});
  const auto [packed, local] = Medians(41, RandomHits(large_pack, 100'000, v1::ORIGIN_PACK),
                                       RandomHits(large, 100'000, v1::ORIGIN_CACHE));
  Report({"A random hit in a pack of 100,000 entries", "in such a cache", packed, local,
          Goal::kAtMost, 1.2});
  const auto [same_packed, same_local] = Medians(41, RandomHits(large_pack, 1, v1::ORIGIN_PACK),
                                                 RandomHits(large, 1, v1::ORIGIN_CACHE));
  Report({"The same hit again and again", "in the cache", same_packed, same_local, Goal::kAtMost,
          1.2});
  const auto first_hit = [](test::TestDaemon& daemon) {
    return [&daemon] {
      daemon.Stop();
      return Seconds([&] {
        daemon.Start();
        Connection client(daemon.settings());
        Expect(v1::ORIGIN_PACK, client, PlainKernel(0));
      });
    };
  };
  const auto [large_start, small_start] = Medians(11, first_hit(large_pack), first_hit(small_pack));
  Report({"A start and first hit with that pack", "with 10,000", large_start, small_start,
          Goal::kAtMost, 1.1});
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

void MeasureLargeHits() {
  constexpr int kClients = 32;
  constexpr int kBytes = 50 << 20;
  const SourceSpec source{
      .name = "large.cu",
      .text = Blob(absl::StrCat("__device__ long data[", kBytes / 8, "] = {1};"))};
  test::TestDaemon daemon;
  Connection first(daemon.settings());
  Expect(v1::ORIGIN_COMPILED, first, source);
  daemon.Stop();
  daemon.Start();
  std::latch ready(kClients);
  std::vector<std::jthread> clients(kClients);
  for (std::jthread& thread : clients) {
    thread = std::jthread([&] {
      Connection client(daemon.settings());
      ready.arrive_and_wait();
      Expect(v1::ORIGIN_CACHE, client, source);
    });
  }
  clients.clear();
  Report({"The daemon's peak memory for 32 hits of 50 MiB at once", "the results",
          PeakMegabytes(daemon), 1e-6 * kClients * kBytes, Goal::kAtMost, 0.5, "MB"});
}

}  // namespace cubind::benchmarks
