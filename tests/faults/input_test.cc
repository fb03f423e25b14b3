#include <random>
#include <thread>

#include "tests/server/fragments.h"

namespace cubind::test {
namespace {

std::string Damaged(std::string data, std::mt19937& random) {
  const auto anywhere = [&] { return random() % data.size(); };
  const uint32_t kind = random() % 4;
  if (kind == 0) return data.substr(0, anywhere());
  if (kind == 1) return data.erase(anywhere(), 1 + random() % 16);
  for (uint32_t count = 1 + random() % 8; count > 0; --count) {
    data[anywhere()] = static_cast<char>(kind == 2 ? random() : 0xff);
  }
  return data;
}

// Beside each test, another client has to get the right answer, all the time.
class HostileInput : public ::testing::Test {
 protected:
  HostileInput() {
    const std::string cubin = Directly(Text(kSaxpy)).cubin;
    bystander_ = std::jthread([this, cubin](const std::stop_token& stop) {
      for (int i = 0; !stop.stop_requested(); ++i) {
        const auto results = client_.Build(For(Text(kSaxpy, {absl::StrCat("-DV=", i / 10)})));
        ASSERT_TRUE(results.ok()) << results.status();
        EXPECT_THAT(results->at(0), HasCode(cubin));
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
      }
    });
  }

  // Says how the request ended.
  std::string Try(const BuildSpec& spec) {
    const auto results = client_.Build(spec);
    if (results.ok()) return results->at(0).succeeded() ? "built" : "code error";
    const absl::Status& status = results.status();
    EXPECT_TRUE(absl::IsInvalidArgument(status) || absl::IsInternal(status) ||
                absl::IsDeadlineExceeded(status) || absl::IsResourceExhausted(status))
        << status;
    return absl::StatusCodeToString(status.code());
  }

  TestDaemon daemon_{{"--job-timeout", "2s", "--job-memory", "1GiB"}};
  Connection client_{daemon_.settings()};
  std::jthread bystander_;
};

TEST_F(HostileInput, AFragmentThatLostBytesNeverGivesOtherCode) {
  const std::string caller = Relocatable(kCaller).cubin;
  std::mt19937 random(1);
  for (const auto& [name, op] : EveryKindOfFragment()) {
    const std::string sound = Build(client_, For(LinkOf({caller, op}))).output().data();
    std::map<std::string, int> endings;
    for (int i = 0; i < Times(20, 1000); ++i) {
      const std::string damaged = Damaged(op, random);
      const BuildSpec spec = For(LinkOf({caller, damaged}));
      const std::string ending = Try(spec);
      ++endings[ending];
      if (ending != "built") continue;
      SCOPED_TRACE(absl::StrCat(name, ", damage ", i));
      const v1::Result result = Build(client_, spec);
      if (name == "op.ptx") {
        EXPECT_THAT(result, HasCode(LinkDirectly({caller, damaged}, {"-arch=sm_90"}).cubin));
      } else if (damaged.size() < op.size()) {
        EXPECT_THAT(result, HasCode(sound));
      } else {
        // Changed bytes may be valid code. nvJitLink is no judge of that: it reads out of bounds,
        // and two of its runs differ.
        EXPECT_THAT(result.output().data(), HasSubstr(".text.apply"));
      }
    }
    std::cout << name << ": " << ::testing::PrintToString(endings) << "\n";

    ASSERT_TRUE(client_.Clear().ok());
    EXPECT_THAT(Build(client_, For(LinkOf({caller, op}))), HasCode(sound)) << name;
  }
}

TEST_F(HostileInput, BombsEndAtALimit) {
  const Words bombs = {SlowMacros(60), "#include \"k.cu\"\n#include \"k.cu\"", R"(
template <int N, class T> struct B : B<N - 1, T*>, B<N - 1, T[1]> {};
template <class T> struct B<0, T> {};
static_assert(sizeof(B<60, int>));)",
                       "__device__ char big[1ULL << 36] = {1};",
                       Storing(std::string(3'000'000, '(') + "1" + std::string(3'000'000, ')'))};
  for (const std::string& bomb : bombs)
    EXPECT_NE(Try(For(Text(bomb))), "built") << bomb.substr(0, 80);
}

}  // namespace
}  // namespace cubind::test
