// Which of a caller's paths reach a result, and who may then share it.

#include <filesystem>
#include <future>

#include "tests/support/builds.h"

namespace cubind::test {
namespace {

namespace fs = std::filesystem;
using ::testing::Ne;

constexpr char kOwnName[] = "__device__ char file[] = __FILE__;\n";
constexpr char kAnonymous[] = "namespace { __global__ void k(int* x) { *x = N; } }\n";

Settings Accepting(Settings settings) {
  settings.accept = "paths";
  return settings;
}

// As Python's tempfile makes it.
std::string DrawnFolder(const TempFolder& root, const std::string& draw) {
  fs::create_directory(root / ("tmp" + draw));
  fs::permissions(root / ("tmp" + draw), fs::perms::owner_all);
  return "tmp" + draw;
}

class Paths : public ::testing::Test {
 protected:
  SourceSpec In(const std::string& checkout, const std::string& text, Words options = {},
                const std::string& header = "") {
    root_.Write(checkout + "/inc/h.h", header);
    options.push_back("-I" + (root_ / checkout) + "/inc");
    return File(root_.Write(checkout + "/src/k.cu", "#include <h.h>\n" + text), options);
  }

  void ExpectExact(const SourceSpec& source, v1::Origin origin) {
    const v1::Result result = Build(client_, For(source));
    const DirectResult direct = Directly(source);
    EXPECT_THAT(result, HasCode(direct.cubin)) << source.name << source.text.data();
    EXPECT_EQ(result.log(), direct.log);
    EXPECT_EQ(result.origin(), origin) << source.name << source.text.data();
  }

  TempFolder root_;
  TestDaemon daemon_;
  Connection client_{{.server = daemon_.address(), .allow_paths = {root_.path()}}};
  Connection accepting_{Accepting(daemon_.settings())};
};

TEST_F(Paths, AFolderThatReachesTheCodeIsTheCallersOwn) {
  for (const auto& [text, header] :
       {std::pair<std::string, std::string>(kOwnName, ""),
        {"", kOwnName},
        {Storing("f(*out)"), "__device__ inline int f(int x) { assert(x); return x; }"},
        {Storing("sizeof(__FILE__)"), ""},
        {Storing("SIZE"), "#define HERE __FILE__\n#define SIZE sizeof(HERE)\n"},
        {"#define JOIN(a, b) a##b\n__device__ char f[] = JOIN(__FI, LE__);", ""}}) {
    ExpectExact(In("one", text, {}, header), v1::ORIGIN_COMPILED);
    ExpectExact(In("deux é", text, {}, header), v1::ORIGIN_COMPILED);
    ExpectExact(In("one", text, {}, header), v1::ORIGIN_CACHE);
  }
  EXPECT_EQ(daemon_.stats().compiles(), 12U);
}

TEST_F(Paths, PtxHasItToo) {
  for (const std::string checkout : {"é", "è"}) {
    const SourceSpec source = In(checkout, Storing("*out; assert(*out)"));
    EXPECT_THAT(Build(client_, For(source, "compute_90")),
                HasCode(CompileDirectly({source.name,
                                         std::string(source.text.data()),
                                         {source.options[0], "-arch=compute_90"}})
                            .ptx));
  }
}

TEST_F(Paths, AFolderThatOnlyCouldHaveReachedItIsShared) {
  const std::string header =
      "// __FILE__\n#define UNUSED __FILE__\n#warning hi\n"
      "__device__ inline void never() { printf(\"%s\", __FILE__); }\n";
  const std::string text = "namespace { __device__ int v; }\n" + Storing("v++; assert(*out)");
  ExpectExact(In("one", text, {"-DNDEBUG"}, header), v1::ORIGIN_COMPILED);
  ExpectExact(In("two", text, {"-DNDEBUG"}, header), v1::ORIGIN_CACHE);
}

TEST_F(Paths, OnlyTheFolderThatReachedItCounts) {
  root_.Write("library/h.h", "__device__ inline int f(int x) { assert(x); return x; }");
  for (const auto& [checkout, origin] :
       {std::pair("one/k.cu", v1::ORIGIN_COMPILED), {"two/k.cu", v1::ORIGIN_CACHE}}) {
    ExpectExact(File(root_.Write(checkout, "#include <h.h>\n" + Storing("f(*out)")),
                     {"-I" + (root_ / "library")}),
                origin);
  }
}

TEST_F(Paths, ARelativeNameComesOutAsTypedFromOneCompile) {
  const std::string text = "#include <h.h>\n";
  for (const std::string checkout : {"one", "two"}) {
    root_.Write(checkout + "/inc/h.h", std::string("#warning hi\n") + kOwnName);
    BuildSpec spec = For(Text(text, {"-I./inc//"}, "src/k.cu"));
    spec.working_directory = root_ / checkout;
    const DirectResult direct = CompileDirectly(
        {"src/k.cu", text, {"-I./inc//", "-arch=sm_90"}, {}, {}, spec.working_directory});
    const v1::Result result = Build(client_, spec);
    EXPECT_THAT(result, HasCode(direct.cubin));
    EXPECT_EQ(result.log(), direct.log);
  }
  EXPECT_EQ(daemon_.stats().compiles(), 1U);
}

// Newer releases of NVRTC look for these by their absolute names.
TEST_F(Paths, RelativeHeadersAreEachCheckoutsOwn) {
  for (const std::string value : {"1", "2"}) {
    root_.Write(value + "/inc/n.h", "#define N " + value + "\n");
    BuildSpec spec = For(Text("#include <n.h>\n" + Storing("N"), {"-Iinc"}));
    spec.working_directory = root_ / value;
    EXPECT_THAT(Build(client_, spec), HasCode(Directly(Text(Storing(value))).cubin));
  }
}

TEST_F(Paths, AHeaderThatIsReachedFromAnOuterFolderIsNotTakenForTheInnerOnes) {
  const std::string absolute = "#include \"" + (root_ / "one/inc/n.h") + "\"\n";
  for (const std::string& line :
       {std::string("#include \"inc/n.h\"\n"), absolute,
        std::string("#define S(x) #x\n#define P(d) S(d/n.h)\n#include P(inc)\n")}) {
    const auto source = [&](const std::string& folder) {
      return File(root_.Write("one/k.cu", line + Storing("N")), {"-I" + (root_ / folder)});
    };
    root_.Write("one/inc/n.h", "#define N 1\n");
    root_.Write("copy/n.h", "#define N 1\n");
    ExpectExact(source("one/inc"), v1::ORIGIN_COMPILED);
    root_.Write("one/inc/n.h", "#define N 2\n");
    ExpectExact(source("copy"), v1::ORIGIN_COMPILED);
  }
}

TEST_F(Paths, AnEnvironmentInsideTheSourcesFolderMayMove) {
  const std::string path = root_.Write("k.cu", "#include <h.h>\n" + Storing("N"));
  for (const auto& [folder, origin] :
       {std::pair<std::string, v1::Origin>("venv1/include", v1::ORIGIN_COMPILED),
        {"venv2/include", v1::ORIGIN_CACHE}}) {
    root_.Write(folder + "/h.h", "#include \"n.h\"\n");
    root_.Write(folder + "/n.h", "#define N 1\n");
    ExpectExact(File(path, {"-I" + (root_ / folder)}), origin);
  }
}

TEST_F(Paths, RequestsThatMeetEachGetTheirOwn) {
  std::vector<std::future<void>> builds;
  for (const std::string checkout : {"a", "b", "c"}) {
    const SourceSpec source = In(checkout, SlowMacros(15) + kOwnName);
    builds.push_back(std::async(std::launch::async,
                                [this, source] { ExpectExact(source, v1::ORIGIN_COMPILED); }));
  }
}

TEST_F(Paths, ACallerThatAcceptsThemSharesWhatOthersMayNot) {
  for (const Words& options : {Words{}, Words{"-lineinfo"}}) {
    const v1::Result first = Build(client_, For(In("one", kOwnName + Storing("1"), options)));
    fs::remove_all(root_ / "one");
    const SourceSpec second = In("two", kOwnName + Storing("1"), options);
    EXPECT_THAT(Build(accepting_, For(second)), HasCode(first.output().data()));
    EXPECT_THAT(Build(client_, For(second)).output().data(),
                AllOf(HasSubstr(root_ / "two"), Not(HasSubstr(root_ / "one"))));
    EXPECT_THAT(Execute(daemon_.Client({"explain", "--limit", "1"})).out,
                HasSubstr("--accept paths"));
  }
  Build(accepting_, For(In("one", kOwnName)));
  ExpectExact(In("two", kOwnName), v1::ORIGIN_COMPILED);
}

TEST_F(Paths, ANameThatWasDrawnAtRandomCountsOnlyInLineTables) {
  const std::string digest(40, 'a');
  const auto drawn = [&](const std::string& draw, const Words& options) {
    const std::string text = "namespace { __device__ int v; }\n" + Storing("v++; assert(*out)");
    return File(root_.Write(DrawnFolder(root_, draw) + "/" + digest + ".cu", text), options);
  };
  ExpectExact(drawn("k3x9a0_b", {}), v1::ORIGIN_COMPILED);
  EXPECT_EQ(Build(client_, For(drawn("p7q2m5zz", {}))).origin(), v1::ORIGIN_CACHE);
  for (const std::string draw : {"k3x9a0_b", "p7q2m5zz"}) {
    EXPECT_THAT(Build(client_, For(drawn(draw, {"-lineinfo"}))).output().data(), HasSubstr(draw));
  }
  for (const auto& [name, origin] :
       {std::pair("0f8fad5b-d9cb-469f-a165-70867728950e.cu", v1::ORIGIN_COMPILED),
        {"7c9e6679-7425-40de-944b-e07fc1f90ae7.cu", v1::ORIGIN_CACHE}}) {
    EXPECT_EQ(Build(client_, For(Text(kOwnName, {}, name))).origin(), origin);
  }
}

TEST_F(Paths, ADigestInAFileNameCountsWhereASymbolHasIt) {
  for (const char digit : {'a', '7'}) {
    ExpectExact(File(root_.Write("src/" + std::string(40, digit) + ".cu",
                                 "namespace { __device__ int v; }\n" + Storing("v++"))),
                v1::ORIGIN_COMPILED);
  }
}

TEST_F(Paths, ALinkOfSourcesIsSharedUnlessTheyCouldHoldTheirNames) {
  const auto link = [&](const std::string& checkout, const std::string& value) {
    return Build(client_, For(LinkSpec{.fragments = {{"k", In(checkout, Storing(value))}}}));
  };
  link("one", "1");
  EXPECT_EQ(link("two", "1").origin(), v1::ORIGIN_CACHE);
  for (const std::string checkout : {"one", "two"}) {
    EXPECT_THAT(link(checkout, "*out; assert(*out)").output().data(),
                HasSubstr(root_ / checkout + "/src/k.cu"));
  }
}

TEST_F(Paths, TheToolkitsHeadersHaveTheirRealNames) {
  const SourceSpec source = Text(
      "#include <cuda/std/utility>\n__global__ void k(int* x) { cuda::std::swap(x[0], x[1]); }",
      {"-lineinfo"});
  EXPECT_THAT(Build(client_, For(source, "compute_90")).output().data(),
              AllOf(HasSubstr("/cuda/std/__utility/swap.h"), Not(HasSubstr("/@"))));
  EXPECT_EQ(Build(client_, For(source, "compute_90")).origin(), v1::ORIGIN_CACHE);
}

TEST_F(Paths, UnitsThatCanMeetInALinkNeverShareAnAnonymousKernel) {
  for (const auto& variant : {std::pair<std::string, std::string>("-dlto", "#include \"n.h\"\n"),
                              {"-rdc=true", "#include \"n.h\"\n"},
                              {"-rdc=true", "#define H <n.h>\n#include H\n"}}) {
    const auto name_in = [&](const std::string& folder, int value) {
      root_.Write(folder + "/n.h", absl::StrCat("#define N ", value, "\n"));
      SourceSpec source = File(root_.Write(folder + "/k.cu", variant.second + kAnonymous),
                               {variant.first, "-I" + (root_ / folder)});
      source.name_expressions = {"k"};
      return Build(accepting_, For(source)).lowered_names(0).name();
    };
    const std::string first = name_in(DrawnFolder(root_, "k3x9a0_b"), 1);
    EXPECT_THAT(name_in(DrawnFolder(root_, "p7q2m5zz"), 1), Ne(first));
    EXPECT_THAT(name_in(DrawnFolder(root_, "k3x9a0_b"), 2), Ne(first));
    EXPECT_EQ(name_in(DrawnFolder(root_, "k3x9a0_b"), 1), first);
  }
}

TEST_F(Paths, APrecompiledHeaderServesEveryTemporaryFolderAndKeepsItsNames) {
  if (!CompileDirectly({"k.cu", "", {"--pch-messages=false"}}).succeeded) {
    GTEST_SKIP() << "this NVRTC has no precompiled headers";
  }
  const std::string header = "__device__ inline int f(int x) { assert(x); return x; }\n//" +
                             std::string(300 << 10, 'x') + "\n";
  int count = 0;
  const auto compile = [&](const std::string& library) {
    root_.Write(library + "/big.h", header);
    const std::string folder = DrawnFolder(root_, absl::StrCat("k3x9a0_", ++count));
    const std::string value = absl::StrCat("f(*out) + ", count, "; assert(*out)");
    ExpectExact(File(root_.Write(folder + "/k.cu", "#include \"big.h\"\n" + Storing(value)),
                     {"-I" + (root_ / library)}),
                v1::ORIGIN_COMPILED);
  };
  compile("one");
  compile("one");
  ASSERT_TRUE(Eventually([&] { return daemon_.stats().precompiled_headers() == 1; }))
      << daemon_.process().err();
  compile("one");
  compile("two");
  EXPECT_EQ(daemon_.stats().precompiled_header_uses(), 1U);
}

TEST_F(Paths, WarmBuildsUnderTheRealNames) {
  const SourceSpec source = In("one", kOwnName);
  Build(client_, For(source, "sm_80"));
  EXPECT_THAT(Execute(daemon_.Client({"warm", "--arch", "sm_90"})).out,
              HasSubstr(" 0 not carried over"));
  ExpectExact(source, v1::ORIGIN_CACHE);
}

}  // namespace
}  // namespace cubind::test
