// Where NVRTC and nvJitLink are silent, or look at more than their arguments.

#include "absl/time/clock.h"
#include "base/link/container.h"
#include "tests/server/fragments.h"

namespace cubind::test {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;

class Exactness : public ::testing::Test {
 protected:
  TestDaemon daemon_;
  Connection client_{daemon_.settings()};
};

// CUDA 13.5 made these of twice.cu; fragments-13.5/README has the commands.
std::string FromNewerRelease(const std::string& name) {
  return Contents(absl::StrCat(CUBIND_SERVER_TESTS, "/fragments-13.5/", name));
}

TEST_F(Exactness, ASourceThatGivesNoCodeGetsAWarningThatNamesTheCause) {
  const std::string kernel = Storing("1");
  for (const auto& [text, cause] :
       {std::pair<std::string, std::string>("", "is empty"),
        {"/* a */ // b\n", "all comment"},
        {"// a\r" + kernel, "k.cu(1): warning: a comment or directive swallows"},
        {kernel + "#define A\r__device__ int lost;\r", "k.cu(2): warning: a comment or directive"},
        {"template <int> __global__ void k() {}", "needs a name expression"}}) {
    const v1::Result result = Build(client_, For(Text(text)));
    EXPECT_TRUE(result.succeeded());
    EXPECT_THAT(result.log(), HasSubstr(cause));
    SourceSpec strict = Text(text);
    strict.strict = true;
    EXPECT_EQ(Build(client_, For(strict)).log(), "");
  }
  EXPECT_THAT(Build(client_, For(Text(""), "sm_90", v1::FORMAT_LTOIR)).log(),
              HasSubstr("is empty"));
  EXPECT_EQ(Build(client_, For(Text("// a\r\n\r\r\n" + kernel + "// b\r"))).log(), "");

  const TempFolder folder;
  const std::string header = folder.Write("h.h", "#pragma once\r#define N 2\r");
  EXPECT_THAT(Build(client_, For(File(folder.Write("k.cu", "#include \"h.h\"\n" + kernel)))).log(),
              HasSubstr(header + "(1): warning: a comment or directive swallows"));
}

TEST_F(Exactness, AStrictLogIsNvrtcsToItsLastNul) {
  SourceSpec source = Text(kSaxpy, {"-maxrregcount=8"});
  source.strict = true;
  const DirectResult direct = Directly(source);
  ASSERT_THAT(direct.log, HasSubstr("ptxas"));
  EXPECT_EQ(Build(client_, For(source)).log() + '\0', direct.whole_log);
  source.strict = false;
  EXPECT_EQ(Build(client_, For(source)).log(), direct.log);
}

TEST_F(Exactness, TheClockIsTheClientsAndIsNeverStoredHoweverItIsSpelt) {
  const TempFolder folder;
  folder.Write("now.h",
               "#define TEXT(x) #x\n#define QUOTED(x) TEXT(x)\n#define NOW QUOTED(__TIME__)\n");
  const std::string paste = "#define PASTE(a, b) a##b\n#define NOW PASTE(__TI, ME__)\n";
  const std::string quoted_paste =
      "#pragma nv_diag_suppress 55\n#define PASTE(a, b) a##b\n#define TEXT(x) #x\n"
      "#define QUOTED(x) TEXT(x)\n#define NOW QUOTED(PASTE(__TI, ME__))\n";
  for (const std::string& start :
       Words{"#define NOW __TIME__\n", paste, "#include \"now.h\"\n", quoted_paste}) {
    folder.Write("k.cu", start + "__device__ char now[] = NOW;\n");
    for (const int hours : {0, 7}) {
      Command command =
          daemon_.Client({"compile", "k.cu", "--arch", "90", "-o", "-"}, folder.path());
      command.environment["TZ"] = absl::StrCat("ZONE-", hours);
      const auto hour = [&] {
        return absl::FormatTime("%H", absl::Now() + absl::Hours(hours), absl::UTCTimeZone());
      };
      const std::string before = hour();
      std::string cubin = Execute(command).out;
      std::ranges::replace(cubin, '\0', ' ');
      EXPECT_TRUE(::testing::Value(cubin, ::testing::ContainsRegex(absl::StrCat(
                                              "(", before, "|", hour(), "):[0-9]{2}:[0-9]{2}"))))
          << start << hours;
    }
  }
  EXPECT_EQ(daemon_.stats().entries(), 0U);
  EXPECT_EQ(Build(client_, For(Text("@"))).log(), Directly(Text("@")).log);
}

TEST_F(Exactness, AClockThatIsOnlyMentionedIsNoUse) {
  const SourceSpec source =
      Text("// __TIME__\n#define UNUSED __DATE__\n#ifdef __TIME__\n" + Storing("1") + "#endif\n");
  Build(client_, For(source));
  const v1::Result again = Build(client_, For(source));
  EXPECT_THAT(again, HasCode(Directly(source).cubin));
  EXPECT_EQ(again.origin(), v1::ORIGIN_CACHE);
}

TEST_F(Exactness, TwoUnitsThatDifferOnlyInTheirHeadersLink) {
  const TempFolder folder;
  LinkSpec link{.lto = v1::LTO_OFF};
  for (const std::string unit : {"1", "2"}) {
    folder.Write(unit + "/n.h", "#define N " + unit + "\n");
    const std::string path = folder.Write(
        unit + "/k.cu", "#include \"n.h\"\nnamespace { __global__ void k(int* x) { *x = N; } }\n");
    link.fragments.push_back({path, File(path, {"-w"})});
  }
  const v1::Result result = Build(client_, For(link));
  EXPECT_TRUE(result.succeeded()) << result.log();
}

TEST_F(Exactness, NvJitLinksTimeIsNotTakenForNvrtcs) {
  const Words inputs = {Relocatable(kSaxpy).cubin};
  const v1::Result result = Build(client_, For(LinkOf(inputs, {"-time"})));
  EXPECT_THAT(result, HasCode(LinkDirectly(inputs, {"-arch=sm_90", "-time"}).cubin));
  EXPECT_THAT(result.log(), HasSubstr("time"));
}

TEST_F(Exactness, ACubinThatDoesNotFitIsRefusedWithWhatItWasBuiltFor) {
  struct Misfit {
    std::string cubin;
    std::string target;
    std::string built_for;
  };
  std::vector<Misfit> misfits = {{FromNewerRelease("twice.cubin"), "sm_90", "sm_90a by CUDA 13.5"}};
  for (const auto& [built_for, target] : {std::pair<std::string, std::string>("sm_80", "sm_87"),
                                          {"sm_86", "sm_80"},
                                          {"sm_90a", "sm_89"},
                                          {"sm_100a", "sm_103"},
                                          {"sm_100f", "sm_120"}}) {
    if (!CompileDirectly({"k.cu", "", {"-arch=" + target}}).succeeded) continue;
    const DirectResult op = CompileDirectly({"k.cu", kTwice, {"-arch=" + built_for, "-rdc=true"}});
    if (op.succeeded) misfits.push_back({op.cubin, target, built_for});
  }
  int refusals = 0;
  for (const auto& [cubin, target, built_for] : misfits) {
    const v1::Result result = Build(client_, For(LinkOf({cubin}), target));
    if (LinkDirectly({cubin}, {"-arch=" + target}).succeeded && result.succeeded()) continue;
    ++refusals;
    EXPECT_THAT(result, FailsInCode("was built for " + built_for));
    EXPECT_THAT(result.log(), AllOf(HasSubstr(target), Not(HasSubstr("bad input"))));
  }
  EXPECT_GE(refusals, 2);
}

TEST_F(Exactness, AConcatenatedFatbinIsReadAndLinksWhereNvJitLinkLinksIt) {
  const std::string fatbin = FromNewerRelease("twice.concat.fatbin");
  const auto number = &linking::Image::architecture;
  EXPECT_THAT(linking::InspectFragment(fatbin), ElementsAre(Field(number, 80), Field(number, 90)));
  const Words inputs = {Relocatable(kCaller).cubin, fatbin};
  const DirectResult direct = LinkDirectly(inputs, {"-arch=sm_90"});
  const v1::Result result = Build(client_, For(LinkOf(inputs)));
  EXPECT_EQ(result.succeeded(), direct.succeeded) << result.log();
  EXPECT_TRUE(result.output().data() == direct.cubin);
  EXPECT_THAT(Build(client_, For(LinkOf({FromNewerRelease("whole.concat.fatbin")}))),
              FailsInCode("is not relocatable"));
}

}  // namespace
}  // namespace cubind::test
