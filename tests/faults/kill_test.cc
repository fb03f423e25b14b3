#include <csignal>
#include <random>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "tests/server/fragments.h"

namespace cubind::test {
namespace {

// An endless family of requests: plain compiles, compiles with a header on disk, and links.
class Load {
 public:
  Load() { root_.Write("base.h", "#define BASE 1000\n"); }

  BuildSpec Spec(int number) const {
    if (number % 3 != 2) return For(SourceOf(number));
    return For(
        LinkSpec{.fragments = {{"caller", caller_}, {"", SourceOf(number)}}, .lto = v1::LTO_OFF});
  }

  std::string Expected(int number) const {
    const std::string cubin = Directly(SourceOf(number)).cubin;
    if (number % 3 != 2) return cubin;
    return LinkDirectly({std::string(caller_.data()), cubin}, {"-arch=sm_90"}).cubin;
  }

 private:
  SourceSpec SourceOf(int number) const {
    if (number % 3 == 0) return Text(Storing(absl::StrCat(number)));
    if (number % 3 == 1) {
      return Text("#include \"base.h\"\n" + Storing(absl::StrCat("BASE + ", number)), {},
                  root_ / "k.cu");
    }
    return Text(
        absl::StrCat("extern \"C\" __device__ float op(float x) { return x + ", number, "; }"),
        {"-rdc=true"});
  }

  TempFolder root_;
  const Blob caller_{Relocatable(kCaller).cubin};
};

TEST(Kills, NoAnswerIsWrongAndNoStoredResultIsLost) {
  const Load load;
  TestDaemon daemon;
  absl::Mutex mutex;
  std::map<int, std::string> answers;
  std::atomic<int> answered = 0;
  std::atomic<int> next = 0;

  const auto ask = [&](const std::stop_token& stop, uint32_t seed) {
    std::mt19937 random(seed);
    Connection client(daemon.settings());
    while (!stop.stop_requested()) {
      const int number = random() % 3 == 0 ? next++ : static_cast<int>(random() % (next + 1));
      const bool was_answered = [&] {
        const absl::MutexLock lock(&mutex);
        return answers.contains(number);
      }();
      const auto results = client.Build(load.Spec(number));
      if (!results.ok()) {
        EXPECT_TRUE(absl::IsUnavailable(results.status()) || absl::IsInternal(results.status()))
            << results.status();
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        continue;
      }
      const v1::Result& result = results->at(0);
      EXPECT_TRUE(!was_answered || result.origin() == v1::ORIGIN_CACHE) << number;
      const absl::MutexLock lock(&mutex);
      EXPECT_THAT(result, HasCode(answers.emplace(number, result.output().data()).first->second));
      ++answered;
    }
  };
  std::vector<std::jthread> clients(4);
  for (size_t i = 0; i < clients.size(); ++i) clients[i] = std::jthread(ask, i);

  std::mt19937 random(1);
  for (int kills = 0; kills < Times(12, 200); ++kills) {
    const int goal = answered + 2 + static_cast<int>(random() % 12);
    ASSERT_TRUE(Eventually([&] { return answered >= goal; }));
    const std::vector<pid_t> victims = kills % 4 == 1 ? ChildrenOf(daemon.id()) : daemon.workers();
    if (kills % 2 == 0 || victims.empty()) {
      daemon.Kill();
      daemon.Start();
    } else {
      kill(victims[random() % victims.size()], SIGKILL);
    }
  }
  clients.clear();

  Connection client(daemon.settings());
  for (const auto& [number, code] : answers) {
    const v1::Result again = Build(client, load.Spec(number));
    EXPECT_EQ(again.origin(), v1::ORIGIN_CACHE) << number;
    EXPECT_THAT(again, AllOf(HasCode(code), HasCode(load.Expected(number)))) << number;
  }
  std::cout << answered << " answers, for " << answers.size() << " kernels\n";
}

}  // namespace
}  // namespace cubind::test
