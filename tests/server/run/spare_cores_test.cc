#include <sched.h>

#include "tests/support/builds.h"

namespace cubind::test {
namespace {

int CoresOf(pid_t process) {
  cpu_set_t cores;
  return sched_getaffinity(process, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 0;
}

TEST(SpareCores, AWorkerGivesWayToAStreamOfHitsAndGetsItsCoresBack) {
  const int all = CoresOf(0);
  if (all < 2) GTEST_SKIP() << "there is one core";
  const TestDaemon daemon({"--workers", "1"});
  Connection client(daemon.settings());
  Build(client, For(Text(kSaxpy)));
  Command endless = daemon.Client({"compile", "-", "--arch", "90"});
  endless.input = SlowMacros(50);
  const Process job(endless);
  ASSERT_TRUE(
      Eventually([&] { return daemon.stats().compiles() == 2 && daemon.workers().size() == 1; }));
  const pid_t worker = daemon.workers().at(0);
  EXPECT_EQ(CoresOf(worker), all);
  EXPECT_TRUE(Eventually([&] {
    for (int i = 0; i < 100; ++i) Build(client, For(Text(kSaxpy)));
    return CoresOf(worker) < all;
  }));
  EXPECT_TRUE(Eventually([&] { return CoresOf(worker) == all; }));
}

}  // namespace
}  // namespace cubind::test
