#include <signal.h>

#include <filesystem>
#include <thread>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

namespace fs = std::filesystem;

Command CompileSaxpy(const OwnDaemon& daemon) {
  Command command = daemon.Client({"compile", "-", "--arch", "sm_90", "-o", "-"});
  command.input = kSaxpy;
  return command;
}

int CountOf(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST(OwnDaemon, ThirtyTwoProcessesStartOneDaemonAndCauseOneCompile) {
  const OwnDaemon daemon;
  std::vector<std::unique_ptr<Process>> clients(32);
  for (auto& client : clients) client = std::make_unique<Process>(CompileSaxpy(daemon));
  const std::string cubin = Directly(Text(kSaxpy)).cubin;
  for (auto& client : clients) {
    const Finished finished = client->Wait();
    EXPECT_TRUE(finished.code == 0 && finished.out == cubin) << finished.err;
  }
  EXPECT_EQ(daemon.stats().compiles(), 1U);
  EXPECT_EQ(CountOf(Contents(daemon.cache_folder() + "/daemon.log"), " is ready"), 1);
}

TEST(OwnDaemon, IsFreeOfItsFirstCallerAndPrivate) {
  const OwnDaemon daemon;
  const TempFolder folder;
  // $(...) returns only when every holder of its pipe has let go.
  const Finished first =
      Execute({{"sh", "-c", "x=$(LD_PRELOAD=libm.so.6 taskset -c 0 \"$0\" stats 2>&1 7>&1)",
                CubindProgram()},
               daemon.environment(),
               folder.path()});
  ASSERT_EQ(first.code, 0) << first;
  const std::string proc = absl::StrCat("/proc/", daemon.id());
  EXPECT_EQ(fs::read_symlink(proc + "/cwd"), "/");
  EXPECT_THAT(Contents(proc + "/environ"), Not(HasSubstr("LD_PRELOAD")));
  EXPECT_NE(getsid(daemon.id()), getsid(0));
  cpu_set_t ours;
  cpu_set_t daemons;
  sched_getaffinity(0, sizeof ours, &ours);
  sched_getaffinity(daemon.id(), sizeof daemons, &daemons);
  EXPECT_GE(CPU_COUNT(&daemons), CPU_COUNT(&ours));
  EXPECT_EQ(fs::status(daemon.cache_folder() + "/run").permissions(), fs::perms::owner_all);
}

TEST(OwnDaemon, ComesBackAfterAKillAStopOrTheLossOfItsFolder) {
  const OwnDaemon daemon;
  daemon.Export();
  Connection client({});
  ASSERT_EQ(Build(client, For(Text(kSaxpy))).origin(), v1::ORIGIN_COMPILED);
  kill(daemon.id(), SIGKILL);
  EXPECT_EQ(Build(client, For(Text(kSaxpy))).origin(), v1::ORIGIN_CACHE);
  EXPECT_EQ(Execute(daemon.Client({"stop"})).out, "Stopped.\n");
  EXPECT_EQ(Execute(daemon.Client({"stop"})).out, "No daemon is running.\n");
  EXPECT_EQ(Build(client, For(Text(kSaxpy))).origin(), v1::ORIGIN_CACHE);

  const pid_t old = daemon.id();
  fs::remove_all(daemon.cache_folder());
  EXPECT_EQ(Execute(CompileSaxpy(daemon)).code, 0);
  EXPECT_TRUE(Build(client, For(Text(kSaxpy))).succeeded());
  EXPECT_TRUE(Eventually([&] { return ChildrenOf(old).empty(); }));
  EXPECT_TRUE(Eventually(
      [&] { return Execute(CompileSaxpy(daemon)).code == 0 && daemon.stats().hits() > 0; }));
}

TEST(OwnDaemon, GivesHitsWithoutGrpcAndThroughItWhenThatWayIsShut) {
  const OwnDaemon daemon;
  daemon.Export();
  const std::string cubin = Directly(Text(kSaxpy)).cubin;
  const TempFolder folder;
  const std::string source = folder.Write("k.cu", kSaxpy);
  const Command compile = daemon.Client({"compile", source, "--arch", "sm_90", "-o", "-"});
  ASSERT_EQ(Execute(compile).out, cubin);
  const auto threads = [] { return std::distance(fs::directory_iterator("/proc/self/task"), {}); };
  std::thread([] {}).join();  // ThreadSanitizer starts a thread of its own with the first one.
  const auto before = threads();
  Connection client({});
  EXPECT_THAT(Build(client, For(File(source))), HasCode(cubin));
  EXPECT_TRUE(Eventually([&] { return threads() <= before; })) << "gRPC has started";

  ASSERT_TRUE(fs::remove(daemon.cache_folder() + "/run/lookup.sock"));
  EXPECT_EQ(Execute(compile).out, cubin);
  EXPECT_EQ(daemon.stats().hits(), 2U);
}

TEST(OwnDaemon, TheCommandLoadsGrpcForAMissAndNotForAHit) {
  const OwnDaemon daemon;
  Command compile = CompileSaxpy(daemon);
  compile.environment["LD_DEBUG"] = "files";
  ASSERT_EQ(Execute(daemon.Client({"stats"})).code, 0);
  const Finished miss = Execute(compile);
  EXPECT_EQ(miss.code, 0);
  EXPECT_THAT(miss.err, HasSubstr("libgrpc"));
  // On a busy machine, a slow look-up is asked again through gRPC.
  EXPECT_TRUE(Eventually([&] {
    const Finished hit = Execute(compile);
    return hit.code == 0 && hit.out == miss.out && !absl::StrContains(hit.err, "libgrpc");
  }));
}

TEST(OwnDaemon, CountsAHitOnceThatTheClientTiredOfWaitingFor) {
  const OwnDaemon daemon;
  daemon.Export();
  const std::string cubin = Directly(Text(kSaxpy)).cubin;
  Connection first({});
  ASSERT_THAT(Build(first, For(Text(kSaxpy))), HasCode(cubin));
  const pid_t id = daemon.id();
  Connection client({});
  ASSERT_THAT(Build(client, For(Text(kSaxpy))), HasCode(cubin));

  Suspend(id);
  const std::jthread resume([id] {
    absl::SleepFor(absl::Seconds(1));
    kill(id, SIGCONT);
  });
  EXPECT_THAT(Build(client, For(Text(kSaxpy))), HasCode(cubin));
  EXPECT_EQ(daemon.stats().hits(), 2U);
}

TEST(OwnDaemon, CountsAHitOnceThatComesWithANotice) {
  const TempFolder folder;
  Variables variables = {{"CUBIND_SHARED_CACHE", "file://" + folder / "shared"}};
  const OwnDaemon other(variables);
  ASSERT_EQ(Execute(CompileSaxpy(other)).code, 0);
  variables["CUBIND_PACKS"] = folder.Write("a.pack", "no pack");
  const OwnDaemon daemon(variables);
  // The toolchain is known from here on.
  ASSERT_THAT(Execute(daemon.Client({"doctor"})).out, HasSubstr("a.pack"));
  EXPECT_EQ(Execute(CompileSaxpy(daemon)).code, 0);
  EXPECT_EQ(daemon.stats().hits(), 1U);
  EXPECT_EQ(daemon.stats().shared_hits(), 1U);
}

TEST(OwnDaemon, ExitsWhenIdle) {
  const OwnDaemon daemon(Variables{{"CUBIND_IDLE_TIMEOUT", "1s"}});
  ASSERT_EQ(Execute(CompileSaxpy(daemon)).code, 0);
  EXPECT_TRUE(Eventually([&] {
    return absl::StrContains(Contents(daemon.cache_folder() + "/daemon.log"), "stopping");
  }));
}

TEST(OwnDaemon, WorksInAFolderWhoseNameFitsNoSocket) {
  const TempFolder root;
  const OwnDaemon daemon(
      Variables{{"CUBIND_CACHE_DIR", root / ("é %41 #?" + std::string(150, 'x'))}});
  EXPECT_EQ(Execute(CompileSaxpy(daemon)).code, 0);
  EXPECT_EQ(daemon.stats().compiles(), 1U);
}

TEST(OwnDaemon, UsesALocalFolderWhenTheHomeCannotHoldOne) {
  const TempFolder root;
  const OwnDaemon daemon({{"CUBIND_CACHE_DIR", ""},
                          {"XDG_CACHE_HOME", ""},
                          {"HOME", root.Write("a file", "")},
                          {"TMPDIR", root.path()}});
  EXPECT_THAT(Execute(daemon.Client({"doctor"})).out, HasSubstr(root / "cubind-"));
}

TEST(OwnDaemon, ObeysVariablesExceptThoseAboutListening) {
  const OwnDaemon daemon({{"CUBIND_CACHE_SIZE", "64MiB"}, {"CUBIND_LISTEN", "nonsense"}});
  ASSERT_EQ(Execute(CompileSaxpy(daemon)).code, 0);
  EXPECT_EQ(daemon.stats().size_limit_bytes(), 64U << 20);

  const Finished refused =
      Execute(CompileSaxpy(OwnDaemon(Variables{{"CUBIND_CACHE_SIZE", "lots"}})));
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.err, HasSubstr("CUBIND_CACHE_SIZE"));
}

}  // namespace
}  // namespace cubind::test
