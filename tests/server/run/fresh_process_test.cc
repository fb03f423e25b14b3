#include <set>

#include "tests/support/builds.h"

namespace cubind::test {
namespace {

constexpr char kByValue[] = R"(
struct Big { float values[40]; };
__device__ __noinline__ float pick(Big big, int i) { return big.values[i]; }
extern "C" __global__ void k(float* out, int i, Big big) { *out = pick(big, i); })";
constexpr char kRoot[] = R"(extern "C" __global__ void k(float* x) { x[0] = sqrtf(x[1]); })";

TEST(FreshProcess, AnEarlierJobsDebugBuildDoesNotChangeALaterCubin) {
  const DirectResult expected = CompileDirectly({"k.cu", kByValue, {"-arch=sm_100"}});
  if (!expected.succeeded) GTEST_SKIP() << "this NVRTC does not know sm_100";
  const TestDaemon daemon({"--workers", "1"});
  Connection client(daemon.settings());
  ASSERT_TRUE(Build(client, For(Text(Storing("1"), {"-G"}), "sm_100")).succeeded());
  EXPECT_THAT(Build(client, For(Text(kByValue), "sm_100")), HasCode(expected.cubin));
}

TEST(FreshProcess, AnEarlierJobsNvvmOptionDoesNotChangeLaterArithmetic) {
  const TestDaemon daemon({"--workers", "1"});
  Connection client(daemon.settings());
  const Words options = {"-Xnvvm=-Xopt", "-Xnvvm=-R", "-Xnvvm=-Xopt", "-Xnvvm=__CUDA_PREC_SQRT=0"};
  // Whether this NVRTC takes them does not matter, as long as they reach it.
  client.Build(For(Text(kRoot, options))).IgnoreError();
  EXPECT_THAT(Build(client, For(Text(kRoot), "sm_90", v1::FORMAT_PTX)),
              HasCode(Directly(Text(kRoot)).ptx));
  EXPECT_EQ(daemon.stats().compiles(), 2U);
}

TEST(FreshProcess, NoWorkerOutlivesItsJob) {
  const TestDaemon daemon({"--workers", "1"});
  Connection client(daemon.settings());
  std::set<pid_t> workers;
  for (int i = 0; i < 3; ++i) {
    const pid_t spare = daemon.AwaitSpares(1).at(0);
    ASSERT_TRUE(Build(client, For(Text(Storing(absl::StrCat(i))))).succeeded());
    ASSERT_TRUE(Eventually([&] { return std::ranges::count(daemon.workers(), spare) == 0; }));
    workers.insert(spare);
  }
  EXPECT_EQ(workers.size(), 3U);
}

}  // namespace
}  // namespace cubind::test
