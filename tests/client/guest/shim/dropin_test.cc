#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/cuda/library_identity.h"
#include "tests/client/guest/shim/fixture.h"

namespace cubind::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

TEST_F(DropIn, NvrtcFoundWithDlsymConforms) {
  ExpectConformance("nvrtc", {LibrariesOf(LayoutOf(Toolkit()))});
}

TEST_F(DropIn, NvJitLinkFoundWithDlsymConforms) {
  ExpectConformance("nvjitlink", {LibrariesOf(LayoutOf(Toolkit()))});
}

TEST_F(DropIn, LinkedNvrtcConforms) { ExpectConformance("nvrtc", {CUBIND_LINKED_PLUGIN}); }

TEST_F(DropIn, LinkedNvJitLinkConforms) { ExpectConformance("nvjitlink", {CUBIND_LINKED_PLUGIN}); }

TEST_F(DropIn, TwoVersionsOfCudaInOneProcessEachGetTheirOwnCode) {
  if (Cuda12Toolkit().empty()) GTEST_SKIP() << "CUBIND_TEST_CUDA12 is not set";
  const Words both = {LibrariesOf(LayoutOf(Cuda12Toolkit())), CUBIND_LINKED_PLUGIN};
  EXPECT_THAT(ExpectSame(Scenario("one", both)), HasSubstr("0 hits, 2 compiles"));
  ExpectConformance("nvrtc", {both.front()});
  ExpectConformance("nvjitlink", both);
}

TEST_F(DropIn, DlsymAndDlerrorAnswerAsBefore) {
  EXPECT_THAT(ExpectSame(Scenario("loader")), HasSubstr("caught nothing"));
}

TEST_F(DropIn, AutomaticPrecompiledHeadersAreServedAndNamedOnesPassedThrough) {
  const Finished plain = Execute({Scenario("pch"), {}, folder_.path()});
  ASSERT_EQ(plain.code, 0) << plain.err;
  if (plain.out.empty()) GTEST_SKIP() << "this NVRTC has no precompiled headers";
  EXPECT_THAT(ExpectSame(Scenario("pch")), HasSubstr("1 hit, 1 compile, 0 links, 3 passed"));
}

TEST_F(DropIn, ErrorsInTheCodeAreServedLikeResults) {
  const Words program = Scenario("find-headers");
  EXPECT_THAT(ExpectSame(program), HasSubstr("0 hits, 3 compiles, 0 links, 0 passed"));
  EXPECT_THAT(ExpectSame(program), HasSubstr("3 hits, 0 compiles, 0 links, 0 passed"));
  EXPECT_THAT(ExpectSame(program, Run(program, {"--verify"})), HasSubstr("3 verified, 0 diff"));
  folder_.Write("second.h", "#define VALUE oops");
  EXPECT_THAT(ExpectSame(program), HasSubstr("1 compile, 0 links, 0 passed"));
}

TEST_F(DropIn, ThreadsCompileEachKernelOnce) {
  EXPECT_THAT(ExpectSame(Scenario("threads")), HasSubstr("12 hits, 12 compiles, 0 links, 0 pass"));
}

TEST_F(DropIn, ForkedChildrenShareOneCompile) {
  EXPECT_THAT(ExpectSame(Scenario("fork")), HasSubstr("3 hits, 1 compile, 0 links, 0 passed"));
}

TEST_F(DropIn, RanksWithARunEachShareOneCompile) {
  StartDaemon();
  std::vector<std::unique_ptr<Process>> ranks(4);
  for (auto& rank : ranks) rank = std::make_unique<Process>(Run(Scenario("one"), {}));
  const Finished expected = Execute({Scenario("one")});
  for (const auto& rank : ranks) {
    const Finished got = rank->Wait();
    EXPECT_EQ(got.out, expected.out);
    EXPECT_EQ(got.err, "");
  }
  EXPECT_EQ(daemon_.stats().compiles(), 1);
}

TEST_F(DropIn, CudaBindingsGetsHitsInASecondProcess) {
  const Words program = {CUBIND_PYTHON, "-B", CUBIND_CUDA_BINDINGS_PROGRAM};
  Command served = Run(program);
  served.environment.insert({{"PYTHONPATH", CUBIND_PYTHON_PACKAGES}, {"CUDA_HOME", Toolkit()}});
  if (Execute({{CUBIND_PYTHON, "-Bc", "import cuda.bindings"}, served.environment}).code != 0) {
    GTEST_SKIP() << "no cuda-bindings; see CUBIND_TEST_PYTHON_PACKAGES";
  }
  EXPECT_THAT(ExpectSame(program, served), HasSubstr("2 hits, 1 compile, 1 link, 0 passed"));
}

TEST_F(DropIn, VerifyOverlooksPathsAndInternalNames) {
  const Words program = Scenario("name-beside-code");
  EXPECT_THAT(ExpectSame(program, Run(program, {"--verify"})),
              HasSubstr("2 verified, 0 differences"));
  const Words links = Scenario("nvjitlink");
  EXPECT_THAT(ExpectSame(links, Run(links, {"--verify"})),
              ContainsRegex("[1-9][0-9] verified, 0 differences"));
}

TEST_F(DropIn, VerifyReportsOtherCodeAndUsesTheLibrarys) {
  const Words program = Scenario("name-in-code");
  EXPECT_THAT(ExpectSame(program), HasSubstr("0 hits"));
  Command elsewhere = Run(program, {"--verify", "--accept", "paths"});
  elsewhere.folder = std::string(FolderOf(folder_.Write("other/file", "")));
  EXPECT_THAT(ExpectSame(program, elsewhere),
              AllOf(HasSubstr("kernel.cu differs"), HasSubstr("1 verified, 1 difference")));
  EXPECT_THAT(ExpectSame(program), AllOf(HasSubstr("0 hits"), HasSubstr("--verify found wrong")));
  EXPECT_THAT(ExpectSame(program, Run(program, {"--verify", "--keep-paths"})),
              HasSubstr("1 verified, 0 differences"));
}

TEST_F(DropIn, ANamedServerIsUsedOnlyForItsOwnBuild) {
  const TestDaemon server;
  const Words flags = {"--summary", "--server", server.address()};
  EXPECT_THAT(ExpectSame(Scenario("one"), Run(Scenario("one"), flags)), HasSubstr(" 1 compile,"));
  if (Cuda12Toolkit().empty()) GTEST_SKIP() << "CUBIND_TEST_CUDA12 is not set";
  const Words other = Scenario("one", {LibrariesOf(LayoutOf(Cuda12Toolkit()))});
  EXPECT_THAT(ExpectSame(other, Run(other, flags)), HasSubstr("another build"));
  EXPECT_EQ(server.stats().compiles(), 1);
}

TEST_F(DropIn, AServerThatIsDownChangesNoResult) {
  const Words program = Scenario("threads");
  EXPECT_THAT(ExpectSame(program, Run(program, {"--summary", "--server=unix:" + folder_ / "none"})),
              HasSubstr("24 passed through"));
}

TEST_F(DropIn, WithAFallbackTheUsersDaemonStandsInForIt) {
  const Words flags = {"--summary", "--fallback", "local", "--server", "unix:" + folder_ / "none"};
  // Where there is one, a build that the daemon does not have until it is given its path.
  const std::string toolkit = Cuda12Toolkit().empty() ? Toolkit() : Cuda12Toolkit();
  const Words program = Scenario("one", {LibrariesOf(LayoutOf(toolkit))});
  EXPECT_THAT(ExpectSame(program, Run(program, flags)), HasSubstr(" 1 compile,"));
}

TEST_F(DropIn, AServerKilledOrHungInMidRunChangesNoResult) {
  for (const int signal : {SIGKILL, SIGSTOP}) {
    TestDaemon server;
    Command served = Run(Scenario("threads"), {"--summary", "--server", server.address()});
    served.environment.insert(
        {{"VICTIM", absl::StrCat(server.process().id())}, {"SIGNAL", absl::StrCat(signal)}});
    EXPECT_THAT(ExpectSame(Scenario("threads"), served),
                AllOf(Not(HasSubstr(" 0 compiles")), Not(HasSubstr(" 0 passed"))));
  }
}

TEST_F(DropIn, TheUsersDaemonIsStartedAgainAfterAKill) {
  ExpectSame(Scenario("one"));
  const pid_t victim = daemon_.id();
  Command served = Run(Scenario("threads"));
  served.environment.insert({{"VICTIM", absl::StrCat(victim)}, {"SIGNAL", absl::StrCat(SIGKILL)}});
  ExpectSame(Scenario("threads"), served);
  EXPECT_NE(daemon_.id(), victim);
}

TEST_F(DropIn, AnAgentKilledOrHungChangesNoResult) {
  const Finished expected = Execute({Scenario("one")});
  for (const int signal : {SIGKILL, SIGSTOP}) {
    const std::string gate = folder_ / absl::StrCat("gate", signal);
    const std::string wait = "until [ -e '" + gate + "' ]; do sleep 0.02; done; exec ";
    Process run(Run({"sh", "-c", wait + Quoted(Scenario("one"))}, {}));
    std::vector<pid_t> agents;
    ASSERT_TRUE(Eventually([&] { return !(agents = AgentsOf(daemon_.cache_folder())).empty(); }));
    kill(agents.front(), signal);
    ASSERT_TRUE(WriteFile(gate, "").ok());
    EXPECT_EQ(run.Wait().out, expected.out);
    if (signal == SIGSTOP) kill(agents.front(), SIGKILL);
    ASSERT_TRUE(Eventually([&] { return AgentsOf(daemon_.cache_folder()).empty(); }));
  }
}

TEST_F(DropIn, ACompilerVariableRulesTheServiceOut) {
  Command served = Run(Scenario("one"));
  served.environment["NVRTC_DISABLE_PCH"] = "1";
  EXPECT_THAT(ExpectSame(Scenario("one"), served), HasSubstr("(NVRTC_DISABLE_PCH is set: 1)"));
}

TEST_F(DropIn, ALibraryReplacedOnDiskIsNoLongerServed) {
  ToolchainLayout copy = LayoutOf(Toolkit());
  for (const std::string& file : FilesOfLibrary(copy.nvrtc)) {
    std::filesystem::copy_file(file, folder_ / std::string(FileNameOf(file)));
  }
  copy.nvrtc = folder_ / std::string(FileNameOf(copy.nvrtc));
  const Words program = Scenario("replaced", {LibrariesOf(copy)});
  Command served = Run(program);
  served.environment.insert({{"LIBRARY", copy.nvrtc}, {"LD_LIBRARY_PATH", folder_.path()}});
  EXPECT_THAT(ExpectSame(program, served),
              HasSubstr("1 compile, 0 links, 1 passed through (library replaced"));
}

TEST_F(DropIn, TheProgramKeepsItsIdInputArgumentsAndStatus) {
  Command command = daemon_.Client(
      {"run", "--keep-paths", "sh", "-c", R"(echo $$ "$@"; cat; exit 7)", "sh", "--", "--help"});
  command.input = "typed";
  Process run(command);
  const Finished finished = run.Wait();
  EXPECT_EQ(finished.code, 7);
  EXPECT_EQ(finished.out, absl::StrCat(run.id(), " -- --help\ntyped"));
  EXPECT_EQ(finished.err, "");
}

TEST_F(DropIn, ItsOwnFailuresExitAsEnvDoes) {
  EXPECT_EQ(Execute(Run({}, {})).code, 125);
  EXPECT_EQ(Execute(Run({"true"}, {"--no-such-flag"})).code, 125);
  EXPECT_EQ(Execute(Run({folder_.Write("not executable", "")}, {})).code, 126);
  const Finished missing = Execute(Run({"no-such-program"}, {}));
  EXPECT_EQ(missing.code, 127);
  EXPECT_THAT(missing.err, HasSubstr("'no-such-program': No such file"));
}

TEST_F(DropIn, CtrlCEndsTheProgramAndStillBringsTheSummary) {
  StartDaemon();
  Process run(Run({"sh", "-c", Quoted(Scenario("one")) + "; echo ready; exec sleep 600"}));
  ASSERT_TRUE(Eventually([&] { return absl::EndsWith(run.out(), "ready\n"); }));
  kill(-run.id(), SIGINT);
  EXPECT_EQ(run.Wait().code, 128 + SIGINT);
  EXPECT_TRUE(Eventually([&] { return absl::StrContains(run.err(), " 1 compile,"); })) << run.err();
}

TEST_F(DropIn, NothingHoldsAPipeOpenOrStaysBehindButTheDaemon) {
  const std::string script =
      "text=$(" + Quoted(Run(Scenario("one")).words) + " 2>&1 7>&1 | cat); echo \"$text\"";
  const Finished finished = Execute({{"sh", "-c", script}, daemon_.environment(), folder_.path()});
  EXPECT_THAT(finished.out, AllOf(StartsWith("0 ptx"), EndsWith(" s saved\n")));
  EXPECT_TRUE(Eventually([&] { return AgentsOf(daemon_.cache_folder()).empty(); }));
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path()));
  EXPECT_EQ(daemon_.stats().compiles(), 1);
}

TEST_F(DropIn, AChildThatOutlivesTheProgramIsStillServed) {
  StartDaemon();
  const std::string child = "(sleep 1; " + Quoted(Scenario("one")) + " >out; touch done) &";
  EXPECT_EQ(Execute(Run({"sh", "-c", child}, {})).code, 0);
  ASSERT_TRUE(Eventually([&] { return std::filesystem::exists(folder_ / "done"); }));
  EXPECT_EQ(daemon_.stats().compiles(), 1);
}

TEST_F(DropIn, AProgramThatNeverCompilesStartsNoDaemon) {
  EXPECT_THAT(Execute(Run({"true"})).err, StartsWith("cubind: caught nothing"));
  EXPECT_FALSE(std::filesystem::exists(daemon_.cache_folder()));
}

TEST_F(DropIn, AnInstallationWithASpaceInItsPathWorksAlsoAfterAnUpgrade) {
  const std::filesystem::path built = std::filesystem::path(CubindProgram()).parent_path() / "..";
  const std::filesystem::path installed = folder_ / "my tools";
  const auto install = [&] {
    std::filesystem::remove_all(installed);
    for (const char* part : {"bin", "lib/cubind", "libexec/cubind"}) {
      std::filesystem::create_directories(installed / part);
      std::filesystem::copy(built / part, installed / part);
    }
  };
  const auto from_there = [&](Command command) {
    command.words.front() = installed / "bin/cubind";
    return command;
  };
  install();
  ASSERT_EQ(Execute(from_there(daemon_.Client({"stats"}))).code, 0);
  install();
  // With another toolkit, the running daemon has to find its worker program again.
  const std::string toolkit = Cuda12Toolkit().empty() ? Toolkit() : Cuda12Toolkit();
  const Words program = Scenario("one", {LibrariesOf(LayoutOf(toolkit))});
  EXPECT_THAT(ExpectSame(program, from_there(Run(program))), HasSubstr(" 1 compile,"));
}

TEST_F(DropIn, AnEarlierPreloadStays) {
  const Words program = {"sh", "-c",
                         "grep -c libresolv /proc/self/maps; " + Quoted(Scenario("one"))};
  Command served = Run(program);
  served.environment.insert(
      {{"LD_PRELOAD", "libresolv.so.2"}, {"ASAN_OPTIONS", "verify_asan_link_order=0"}});
  EXPECT_THAT(ExpectSame(program, served), HasSubstr(" 1 compile,"));
}

TEST_F(DropIn, ItWorksAsAContainersFirstProcessWithAReadOnlyHome) {
  const Words container = {"unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"};
  if (Execute({Join(container, {"true"})}).code != 0) GTEST_SKIP() << "cannot make namespaces";
  // The scenario waits for all of its children, of which the agent and the daemon must be none.
  const Words program = Scenario("fork");
  Command served = Run(program);
  served.words =
      Join(container,
           {"sh", "-c", "mount -t tmpfs -o ro none \"$HOME\" && exec " + Quoted(served.words)});
  served.environment = {{"HOME", folder_ / "home"},
                        {"XDG_CACHE_HOME", ""},
                        {"XDG_RUNTIME_DIR", ""},
                        {"TMPDIR", folder_.path()},
                        {"CUBIND_TOOLCHAIN", Toolkit()}};
  std::filesystem::create_directory(folder_ / "home");
  EXPECT_THAT(ExpectSame(program, served), HasSubstr("3 hits, 1 compile, 0 links, 0 passed"));
}

}  // namespace
}  // namespace cubind::test
