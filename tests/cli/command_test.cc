#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "tests/server/fragments.h"

namespace cubind::test {
namespace {

using Json = nlohmann::json;

class CommandLine : public ::testing::Test {
 protected:
  CommandLine() { root_.Write("k.cu", kSaxpy); }

  Finished Cubind(const Words& words) { return Execute(daemon_.Client(words, root_.path())); }

  Json ResultsOf(Words words) {
    words.insert(words.begin() + 1, "--json");
    const Finished finished = Cubind(words);
    EXPECT_EQ(finished.code, 0) << finished;
    return Json::parse(finished.out).at("results");
  }

  size_t CountFiles() const {
    return std::distance(std::filesystem::directory_iterator(root_.path()), {});
  }

  TempFolder root_;
  TestDaemon daemon_;
};

TEST_F(CommandLine, CompileWritesAFileForEachTargetAndDescribesThem) {
  root_.Write("t.cu", "template <class T, int M> __global__ void k(T* x) { *x = M * N; }");
  const Words words = {"compile", "t.cu",        "--arch",      "8.0,SM_90", "-D",
                       "N=2",     "--name-expr", "k<float, 3>", "-o",        "é t.{arch}.cubin",
                       "--",      "-std=c++20"};
  const Json miss = ResultsOf(words);
  const Json hit = ResultsOf(words);
  for (const auto& [i, arch] : {std::pair(0, "sm_80"), {1, "sm_90"}}) {
    const std::string path = absl::StrCat("é t.", arch, ".cubin");
    EXPECT_EQ(miss[i]["arch"], arch);
    EXPECT_EQ(miss[i]["path"], path);
    EXPECT_EQ(miss[i]["size_bytes"], Contents(root_ / path).size());
    EXPECT_EQ(miss[i]["lowered_names"]["k<float, 3>"], "_Z1kIfLi3EEvPT_");
    EXPECT_EQ(miss[i]["origin"], "compiled");
    EXPECT_EQ(hit[i]["origin"], "cache");
    EXPECT_EQ(hit[i]["key"], miss[i]["key"]);
  }
  const Json stats = Json::parse(Cubind({"stats", "--json"}).out);
  for (const char* field : {"compiles", "hits", "entries"}) EXPECT_EQ(stats.at(field), 2) << field;
  for (const char* field : {"size_bytes", "seconds_saved"}) EXPECT_GT(stats.at(field), 0) << field;
  EXPECT_EQ(stats.at("links"), 0);
}

TEST_F(CommandLine, TheOutputFollowsEmitTheTargetOrItsName) {
  const DirectResult direct = Directly(Text(kSaxpy));
  EXPECT_EQ(ResultsOf({"compile", "k.cu", "--", "-arch=sm_90"})[0]["path"], "k.cubin");
  EXPECT_TRUE(Contents(root_ / "k.cubin") == direct.cubin);
  EXPECT_EQ(ResultsOf({"compile", "k.cu", "--arch=compute_80"})[0]["path"], "k.ptx");
  EXPECT_EQ(ResultsOf({"compile", "k.cu", "--arch=90", "--emit=ltoir"})[0]["path"], "k.ltoir");
  ResultsOf({"compile", "k.cu", "--arch=90", "-o", "out.ptx"});
  EXPECT_EQ(Contents(root_ / "out.ptx"), direct.ptx);
}

TEST_F(CommandLine, LinkTellsKindsFromContent) {
  root_.Write("caller.txt",
              absl::StrCat("\xef\xbb\xbf#include <n.h>\r\n", kCaller, "static_assert(N == M);"));
  root_.Write("inc/n.h", "#define N 4");
  for (const auto& [name, op] : EveryKindOfFragment()) {
    root_.Write("op.bin", op);
    const Json results = ResultsOf({"link", "caller.txt", "op.bin", "--arch", "sm_90", "-I", "inc",
                                    "--compile-option", "-DM=4", "--", "-O3"});
    EXPECT_EQ(results[0]["origin"], "compiled") << name;
    EXPECT_THAT(Contents(root_ / "linked.cubin"), HasSubstr(".text.apply"));
  }
  EXPECT_EQ(daemon_.stats().compiles(), 1U);
}

TEST_F(CommandLine, CodeThatFailsForOneTargetExitsWith1AndWritesNothing) {
  root_.Write("k.cu", "static_assert(__CUDA_ARCH__ == 800); // \xe9");
  const Finished run = Cubind({"compile", "k.cu", "--arch", "80,90", "--json"});
  EXPECT_EQ(run.code, 1);
  EXPECT_THAT(run.err, HasSubstr("For sm_90:\nk.cu(1): error"));
  EXPECT_THAT(Json::parse(run.out)["results"][1]["log"].get<std::string>(), HasSubstr("k.cu(1)"));
  EXPECT_EQ(CountFiles(), 1U);
}

TEST_F(CommandLine, AWrongCallExitsWith2NamesItsCauseAndWritesNothing) {
  root_.Write("cut.fatbin", Prebuilt("twice.fatbin").substr(0, 100));
  root_.Write("empty.cubin", "");
  const std::vector<std::pair<Words, std::string>> calls = {
      {{"frobnicate"}, "frobnicate"},
      {{"compile", "--arch", "90"}, "FILE"},
      {{"compile", "k.cu", "--arch", "90", "--fast"}, "--fast"},
      {{"compile", "missing.cu", "--arch", "90"}, "missing.cu"},
      {{"compile", ".", "--arch", "90"}, "directory"},
      {{"compile", "k.cu", "--arch", "sm_42"}, "sm_42"},
      {{"compile", "k.cu", "--arch", "sm_80x"}, "sm_80x"},
      {{"compile", "k.cu", "--arch", "sm_80a"}, "80a"},
      {{"compile", "k.cu", "--arch", "90", "--emit", "sass"}, "sass"},
      {{"compile", "k.cu", "--arch", "80,90", "-o", "x"}, "{arch}"},
      {{"compile", "k.cu", "--arch", "90", "-o", "no/x"}, "no/x"},
      {{"compile", "k.cu", "--arch", "90", "-o", "k.cu"}, "also an input"},
      {{"compile", "k.cu", "--arch", "90", "--", "--pch"}, "--pch"},
      {{"compile", "k.cu", "--arch", "90", "--server", "far.example:1"}, "tls://"},
      {{"link", "k.cu", "cut.fatbin", "--arch", "90"}, "cut.fatbin"},
      {{"link", "k.cu", "empty.cubin", "--arch", "90"}, "empty.cubin"},
      {{"link", "k.cu", "--arch", "90", "--emit", "ltoir"}, "ltoir"},
      {{"serve", "--workers", "many"}, "--workers"}};
  for (const auto& [words, cause] : calls) {
    const Finished run = Cubind(words);
    EXPECT_EQ(run.code, 2) << cause << run;
    EXPECT_THAT(run.err, HasSubstr(cause));
  }
  EXPECT_EQ(CountFiles(), 3U);
  EXPECT_EQ(Contents(root_ / "k.cu"), kSaxpy);
}

TEST_F(CommandLine, ClearEmptiesTheCacheAndStopEndsTheServer) {
  ResultsOf({"compile", "k.cu", "--arch", "90"});
  EXPECT_THAT(Cubind({"doctor"}).out, AllOf(HasSubstr("sm_90"), HasSubstr("Landlock")));
  EXPECT_EQ(Cubind({"clear"}).out, "Entries removed: 1\n");
  EXPECT_EQ(ResultsOf({"compile", "k.cu", "--arch", "90"})[0]["origin"], "compiled");
  EXPECT_EQ(Cubind({"stop"}).code, 0);
  EXPECT_EQ(daemon_.process().Wait().code, 0);
  const Finished unreachable = Cubind({"compile", "k.cu", "--arch", "90"});
  EXPECT_EQ(unreachable.code, 3);
  EXPECT_THAT(unreachable.err, HasSubstr(daemon_.address()));
}

TEST_F(CommandLine, AFrozenServerIsAnErrorNotAHang) {
  daemon_.process().Signal(SIGSTOP);
  EXPECT_EQ(Cubind({"stats"}).code, 3);
}

TEST_F(CommandLine, EveryCommandHasHelp) {
  const std::string overview = Cubind({"--help"}).out;
  for (const std::string name : {"compile", "link", "serve", "stats", "explain", "warm", "clear",
                                 "doctor", "stop", "list", "show", "remove", "export", "import"}) {
    EXPECT_THAT(overview, HasSubstr("  " + name));
    const Finished help = Cubind({name, "--help"});
    EXPECT_EQ(help.code, 0);
    EXPECT_THAT(help.out, HasSubstr("cubind " + name));
  }
}

}  // namespace
}  // namespace cubind::test
