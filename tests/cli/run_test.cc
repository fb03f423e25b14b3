#include <csignal>
#include <filesystem>

#include "absl/strings/str_split.h"
#include "base/cuda/library_identity.h"
#include "tests/client/guest/shim/fixture.h"

namespace cubind::test {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;

size_t Occurrences(const std::string& text, const std::string& part) {
  return Words(absl::StrSplit(text, part)).size() - 1;
}

class FailOnMiss : public DropIn {
 protected:
  Command Strictly(const Words& program) const { return Run(program, {"--fail-on-miss"}); }
};

TEST_F(FailOnMiss, LetsTheProgramFinishAndPassesOnlyOnceAllIsInAPack) {
  const Words program = Scenario("name-in-code");
  StartDaemon();
  const Finished cold = Execute(Strictly(program));
  EXPECT_EQ(cold.code, 125);
  EXPECT_NE(cold.out, "");
  EXPECT_THAT(cold.err, HasSubstr("compiled " + folder_ / "kernel.cu"));
  EXPECT_THAT(Execute(daemon_.Client({"explain"})).out,
              HasSubstr("(dropin_conformance name-in-code)"));
  ASSERT_EQ(Execute(daemon_.Client({"export", folder_ / "a.pack"})).code, 0);
  ASSERT_EQ(Execute(daemon_.Client({"clear"})).code, 0);

  Command packed = Strictly(program);
  packed.environment["CUBIND_PACKS"] = "a.pack";
  const Finished warm = Execute(packed);
  EXPECT_EQ(warm.code, 0);
  EXPECT_EQ(warm.out, cold.out);
  EXPECT_EQ(warm.err, "");

  packed.environment["NVRTC_ANY"] = "1";
  const Finished passed = Execute(packed);
  EXPECT_EQ(passed.code, 125);
  EXPECT_THAT(passed.err, AllOf(HasSubstr("passed through"), HasSubstr("NVRTC_ANY is set")));
}

TEST_F(FailOnMiss, KeepsTheProgramsOwnFailureAndPassesSignalsOn) {
  StartDaemon();
  const Finished failed = Execute(Strictly({"sh", "-c", Quoted(Scenario("one")) + "; exit 7"}));
  EXPECT_EQ(failed.code, 7);
  EXPECT_THAT(failed.err, HasSubstr("1 call was not served"));
  EXPECT_EQ(Execute(Strictly({"no such program"})).code, 127);
  Process waiting(
      Strictly({"sh", "-c", "trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done"}));
  ASSERT_TRUE(Eventually([&] { return !waiting.out().empty(); }));
  waiting.Signal(SIGTERM);
  EXPECT_EQ(waiting.Wait().code, 9);
}

TEST_F(FailOnMiss, FailsIfItSawNothing) {
  const Finished idle = Execute(Strictly({"true"}));
  EXPECT_EQ(idle.code, 125);
  EXPECT_THAT(idle.err, HasSubstr("empty home folder"));
}

TEST_F(FailOnMiss, SeesIntoRunsInsideIt) {
  const Words inner = {CubindProgram(), "run", "--"};
  const Words program = Join(inner, Join(inner, Scenario("one")));
  StartDaemon();
  const Finished cold = Execute(Strictly(program));
  EXPECT_EQ(cold.code, 125);
  EXPECT_THAT(cold.err, HasSubstr("1 call was not served"));
  EXPECT_EQ(Execute(Strictly(program)).code, 0);
  EXPECT_THAT(Execute(Run(program)).err, HasSubstr("1 hit, 0 compiles"));
  const Words counting = Join({CubindProgram(), "run", "--summary", "--"}, Scenario("one"));
  EXPECT_EQ(Occurrences(Execute(Run(counting)).err, "1 hit, 0 compiles"), 2U);

  Command passing = Strictly(program);
  passing.environment["NVRTC_ANY"] = "1";
  EXPECT_THAT(Execute(passing).err, HasSubstr("NVRTC_ANY is set"));
}

TEST_F(FailOnMiss, SeesPastAScriptsOwnPreload) {
  const Words program = {"sh", "-c", "LD_PRELOAD=libm.so.6 exec " + Quoted(Scenario("one"))};
  StartDaemon();
  EXPECT_THAT(Execute(Strictly(program)).err, HasSubstr("1 call was not served"));
  EXPECT_EQ(Execute(Strictly(program)).code, 0);
}

TEST_F(FailOnMiss, SeesTheLibraryWithTheDaemonAndWithout) {
  Command run = Run({CUBIND_LIBRARY_PROGRAM}, {"--fail-on-miss", "--summary"});
  const auto expect = [&](const char* in_process, int code, const auto& told) {
    run.environment["CUBIND_IN_PROCESS"] = in_process;
    const Finished finished = Execute(run);
    EXPECT_EQ(finished.code, code) << finished;
    EXPECT_THAT(finished.err, told);
  };
  const auto cold =
      AllOf(HasSubstr("1 hit, 1 compile, 0 links, 0 passed"), HasSubstr("compiled twice.cu"));
  expect("never", 125, cold);
  expect("never", 0, HasSubstr("2 hits, 0 compiles"));
  expect("always", 125, cold);
}

TEST_F(FailOnMiss, FailsIfItCouldNotWatch) {
  Process waiting(Strictly({"sh", "-c", "while ! test -e done; do sleep 0.05; done"}));
  std::vector<pid_t> agents;
  ASSERT_TRUE(Eventually([&] { return !(agents = AgentsOf(daemon_.cache_folder())).empty(); }));
  kill(agents[0], SIGKILL);
  ASSERT_TRUE(Eventually([&] { return !fs::exists(absl::StrCat("/proc/", agents[0], "/fd/5")); }));
  folder_.Write("done", "");
  const Finished finished = waiting.Wait();
  EXPECT_EQ(finished.code, 125);
  EXPECT_THAT(finished.err, HasSubstr("ended early"));
}

using Bypass = DropIn;

TEST_F(Bypass, ARefusedTokenIsToldOnceAndShowsAtTheServer) {
  TestDaemon server(
      {"--listen", "tcp://127.0.0.1:0", "--token-file", folder_.Write("tokens", "right\n")});
  const Words program = Scenario("threads");
  Command run = Run(program, {"--server", server.network_address()});
  run.environment["CUBIND_TOKEN"] = "hunter2";
  const std::string told = ExpectSame(program, run);
  EXPECT_EQ(Occurrences(told, "CUBIND_TOKEN"), 1U) << told;
  EXPECT_GT(server.stats().refused_tokens(), 0U);
  const std::string log = server.process().err();
  EXPECT_EQ(Occurrences(log, "bypass cause=token client=\""), 1U) << log;
  EXPECT_EQ(Occurrences(log, "hunter2"), 0U);
}

TEST_F(Bypass, TheHostsCacheAndPacksComeBeforeAServer) {
  const TestDaemon server;
  folder_.Write("k.cu", "__global__ void k() {}");
  const Words compile = {CubindProgram(), "compile", "k.cu", "--arch=sm_90"};
  const Words program = {"sh", "-c", Quoted(Scenario("one")) + " && " + Quoted(compile)};
  ExpectSame(Scenario("one"));
  ASSERT_EQ(Execute(Run(compile)).code, 0);
  Command run = Run(program, {"--fail-on-miss", "--server", server.address()});
  EXPECT_EQ(Execute(run).code, 0);
  ASSERT_EQ(Execute(daemon_.Client({"export", folder_ / "a.pack"})).code, 0);
  ASSERT_EQ(Execute(daemon_.Client({"clear"})).code, 0);
  run.environment["CUBIND_PACKS"] = "a.pack";
  EXPECT_EQ(Execute(run).code, 0);
  EXPECT_EQ(server.stats().round_trips(), 0U);

  run.environment.erase("CUBIND_PACKS");
  EXPECT_THAT(Execute(run).err, HasSubstr("2 calls were not served"));
  EXPECT_EQ(server.stats().compiles(), 2U);
  EXPECT_EQ(daemon_.stats().entries(), 0U);
}

TEST_F(Bypass, AMissingBuildIsToldOnceFallsBackAndCanBeAddedWithoutARestart) {
  const ToolchainLayout layout = LayoutOf(Toolkit());
  const auto install = [&](const std::string& name, const Words& files) {
    const std::string libraries = folder_ / ("toolkits/" + name + "/lib/");
    fs::create_directories(libraries);
    for (const std::string& file : files)
      fs::create_symlink(file, libraries + fs::path(file).filename().string());
  };
  install("linker", {layout.nvjitlink});
  TestDaemon server({"--toolchain", folder_ / "toolkits"});
  const Words program = Scenario("threads");
  const std::string told = ExpectSame(program, Run(program, {"--server", server.address()}));
  EXPECT_EQ(Occurrences(told, "no toolchain fits"), 1U) << told;
  EXPECT_GT(server.stats().missing_toolchains(), 0U);
  EXPECT_EQ(Occurrences(server.process().err(), "bypass cause=toolchain"), 1U);
  EXPECT_EQ(daemon_.stats().compiles(), 0U);

  const std::string fallen = ExpectSame(
      program, Run(program, {"--summary", "--server", server.address(), "--fallback", "local"}));
  EXPECT_EQ(Occurrences(fallen, "no toolchain fits"), 1U) << fallen;
  EXPECT_THAT(fallen, HasSubstr(" 0 passed through"));
  EXPECT_GT(daemon_.stats().compiles(), 0U);

  const uint64_t compiles = daemon_.stats().compiles();
  ASSERT_EQ(Execute(daemon_.Client({"clear"})).code, 0);
  install("new", FilesOfLibrary(layout.nvrtc));
  EXPECT_EQ(ExpectSame(program, Run(program, {"--server", server.address()})), "");
  EXPECT_EQ(server.stats().compiles(), compiles);
}

}  // namespace
}  // namespace cubind::test
