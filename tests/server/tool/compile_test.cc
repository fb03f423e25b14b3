#include <functional>
#include <set>

#include "tests/support/builds.h"

namespace cubind::test {
namespace {

using Code = absl::StatusCode;

class Compile : public ::testing::Test {
 protected:
  TestDaemon daemon_;
  Connection client_{daemon_.settings()};
};

TEST_F(Compile, CubinAndPtxAreThoseOfNvrtc) {
  for (const Words& options : std::vector<Words>{
           {}, {"--use_fast_math", "-std=c++20"}, {"-rdc=true"}, {"-Xptxas=-O1", "-w"}}) {
    const SourceSpec source = Text(kSaxpy, options);
    const DirectResult direct = Directly(source);
    EXPECT_THAT(Build(client_, For(source)), HasCode(direct.cubin));
    EXPECT_THAT(Build(client_, For(source, "sm_90", v1::FORMAT_PTX)), HasCode(direct.ptx));
  }
  EXPECT_EQ(daemon_.stats().compiles(), 4U);
}

TEST_F(Compile, EachTargetGetsItsOwnCode) {
  BuildSpec spec{.work = Text(kSaxpy)};
  const Words names = {"sm_80", "sm_90", "sm_90a", "compute_80"};
  for (const std::string& name : names) spec.targets.push_back(*Arch::Parse(name));
  const std::vector<v1::Result> results = client_.Build(spec).value();
  for (size_t i = 0; i < names.size(); ++i) {
    const DirectResult direct = CompileDirectly({"k.cu", kSaxpy, {"-arch=" + names[i]}});
    EXPECT_EQ(results.at(i).target(), names[i]);
    EXPECT_THAT(results.at(i), HasCode(names[i] == "compute_80" ? direct.ptx : direct.cubin));
  }
}

TEST_F(Compile, AHitHasTheLogAndNamesOfTheMissAlsoAfterARestart) {
  SourceSpec source = Text("template <class T> __global__ void k(T* x) { int unused; *x = 1; }");
  source.name_expressions = {"k<float>", "k<unsigned char>"};
  const DirectResult direct = Directly(source);
  ASSERT_THAT(direct.log, HasSubstr("unused"));
  const v1::Result miss = Build(client_, For(source));
  daemon_.Kill();
  daemon_.Start();
  const v1::Result hit = Build(client_, For(source));

  EXPECT_EQ(miss.origin(), v1::ORIGIN_COMPILED);
  EXPECT_EQ(hit.origin(), v1::ORIGIN_CACHE);
  EXPECT_THAT(hit, HasCode(miss.output().data()));
  for (const v1::Result& result : {miss, hit}) {
    EXPECT_EQ(result.log(), direct.log);
    ASSERT_EQ(result.lowered_names_size(), 2);
    for (const v1::LoweredName& name : result.lowered_names()) {
      EXPECT_EQ(name.name(), direct.lowered_names.at(name.expression()));
    }
  }
}

TEST_F(Compile, ChangingAnyOneInputCompilesAnew) {
  const auto base = [] {
    SourceSpec source =
        Text("#include \"h\"\ntemplate <int> __global__ void k() {}", {"-DA", "-DB"});
    source.headers = {{"h", Blob("// h")}, {"spare", Blob("")}};
    source.name_expressions = {"k<1>"};
    return source;
  };
  const std::vector<std::function<void(SourceSpec&)>> changes = {
      [](SourceSpec&) {},
      [](SourceSpec& s) { s.text = Blob(absl::StrCat(s.text.data(), " ")); },
      [](SourceSpec& s) { s.name = "other.cu"; },
      [](SourceSpec& s) {
        s.options = {"-DB", "-DA"};
      },
      [](SourceSpec& s) { s.options = {"-DA"}; },
      [](SourceSpec& s) { s.headers[0].text = Blob("// H"); },
      [](SourceSpec& s) { s.headers[1].name = "other"; },
      [](SourceSpec& s) { s.name_expressions = {"k<2>"}; },
      [](SourceSpec& s) { s.strict = true; }};
  std::set<std::string> keys;
  for (const auto& change : changes) {
    SourceSpec source = base();
    change(source);
    const v1::Result result = Build(client_, For(source));
    EXPECT_TRUE(result.succeeded()) << result.log();
    EXPECT_EQ(result.origin(), v1::ORIGIN_COMPILED) << keys.size();
    keys.insert(result.key());
  }
  EXPECT_EQ(keys.size(), changes.size());
  EXPECT_EQ(Build(client_, For(base(), "sm_90a")).origin(), v1::ORIGIN_COMPILED);

  SourceSpec respelt = base();
  respelt.options = {"-D", "A", "--define-macro=B", "-arch=sm_90"};
  EXPECT_EQ(Build(client_, For(respelt)).origin(), v1::ORIGIN_CACHE);

  daemon_.Stop();
  const TestDaemon salted({"--cache-dir", daemon_.cache_folder(), "--salt", "x"});
  EXPECT_EQ(Build(client_, For(base())).origin(), v1::ORIGIN_COMPILED);
}

TEST_F(Compile, AnErrorIsAResultWithTheWholeLogAndIsNotStored) {
  std::string text;
  for (int i = 0; i < 90; ++i) {
    absl::StrAppend(&text, "__device__ int f", i, "() { return missing; } // \xe9",
                    std::string(300, 'x'), "\n");
  }
  for (int i = 0; i < 2; ++i) {
    const v1::Result result = Build(client_, For(Text(text)));
    EXPECT_FALSE(result.succeeded());
    EXPECT_EQ(result.log(), Directly(Text(text)).log);
  }
  EXPECT_EQ(daemon_.stats().compiles(), 2U);
  EXPECT_EQ(daemon_.stats().entries(), 0U);
}

TEST_F(Compile, BadRequestsNameTheirCause) {
  EXPECT_THAT(client_.Build(For(Text(kSaxpy), "sm_42")),
              FailsWith(Code::kInvalidArgument, "sm_42"));
  EXPECT_THAT(client_.Build(For(Text(kSaxpy, {"--nonsense"}))),
              FailsWith(Code::kInvalidArgument, "--nonsense"));
  EXPECT_THAT(client_.Build(For(Text(kSaxpy, {"--time=t.csv"}))),
              FailsWith(Code::kInvalidArgument, "--time"));
  EXPECT_THAT(client_.Build(For(Text(kSaxpy), "compute_90", v1::FORMAT_CUBIN)),
              FailsWith(Code::kInvalidArgument, "gives PTX"));
  EXPECT_THAT(client_.Build(For(Text(std::string("// ab\0 cd", 9)))),
              FailsWith(Code::kInvalidArgument, "NUL"));
  EXPECT_TRUE(Build(client_, For(Text(kSaxpy))).succeeded());
}

TEST_F(Compile, SourcesAndResultsFarAboveFourMiBWork) {
  const SourceSpec source =
      Text("__device__ char table[12 << 20] = {1};\n// " + std::string(20 << 20, 'x'));
  const std::string cubin = Directly(source).cubin;
  ASSERT_GT(cubin.size(), 12U << 20);
  EXPECT_THAT(Build(client_, For(source)), HasCode(cubin));
  EXPECT_THAT(Build(client_, For(source)), HasCode(cubin));
  EXPECT_EQ(daemon_.stats().uploaded_bytes(), source.text.size());
}

TEST_F(Compile, WhatUsesTheClockIsNeverStored) {
  for (const SourceSpec& source :
       {Text(Storing("__TIME__[7]")), Text(Storing("D[0]"), {"-DD=__DATE__"})}) {
    EXPECT_TRUE(Build(client_, For(source)).succeeded());
    EXPECT_EQ(Build(client_, For(source)).origin(), v1::ORIGIN_COMPILED);
  }
}

TEST_F(Compile, TwoDaemonsGiveATemplateKernelTheSameBytes) {
  SourceSpec source = Text("namespace { template <int N> __global__ void k(int* x) { *x = N; } }");
  source.name_expressions = {"k<1>"};
  const TestDaemon other;
  Connection other_client(other.settings());
  EXPECT_THAT(Build(client_, For(source)),
              HasCode(Build(other_client, For(source)).output().data()));
}

TEST_F(Compile, WarmCarriesRecipesToAnotherTargetWithNoClient) {
  const TempFolder project;
  project.Write("n.h", "#define N 7\n");
  const std::string path = project.Write("k.cu", "#include \"n.h\"\n" + Storing("N"));
  const LinkSpec link{.fragments = {{"saxpy", Text(kSaxpy)}}};
  const SourceSpec only_90 = Text("static_assert(__CUDA_ARCH__ == 900);", {}, "only_90.cu");
  ASSERT_TRUE(Build(client_, For(File(path))).succeeded());
  ASSERT_TRUE(Build(client_, For(link)).succeeded());
  ASSERT_TRUE(Build(client_, For(only_90)).succeeded());

  const Finished warm = Execute(daemon_.Client({"warm", "--arch", "sm_80"}));
  EXPECT_EQ(warm.code, 0) << warm;
  EXPECT_THAT(warm.err, HasSubstr("not carried over: only_90.cu for sm_80"));
  const v1::Result hit = Build(client_, For(File(path), "sm_80"));
  EXPECT_EQ(hit.origin(), v1::ORIGIN_CACHE);
  EXPECT_THAT(hit, HasCode(CompileDirectly({path, Contents(path), {"-arch=sm_80"}}).cubin));
  EXPECT_EQ(Build(client_, For(link, "sm_80")).origin(), v1::ORIGIN_CACHE);
}

}  // namespace
}  // namespace cubind::test
