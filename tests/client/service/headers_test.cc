#include <csignal>
#include <filesystem>
#include <future>
#include <thread>

#include "tests/support/builds.h"

namespace cubind::test {
namespace {

namespace fs = std::filesystem;

std::string CodeStoring(int value) { return Directly(Text(Storing(absl::StrCat(value)))).cubin; }
std::string Defining(int value) { return absl::StrCat("#define N ", value, "\n"); }

class Headers : public ::testing::Test {
 protected:
  // A source that stores N, after these lines.
  BuildSpec Using(const std::string& lines, const Words& options = {},
                  const std::string& in = "src") {
    return For(File(root_.Write(in + "/k.cu", lines + "\n" + Storing("N")), options));
  }

  TempFolder root_;
  TestDaemon daemon_;
  Connection client_{daemon_.settings()};
};

TEST_F(Headers, AnEditCompilesAnewAndGoingBackIsAHit) {
  const BuildSpec spec = Using("#include \"config.h\"");
  for (const auto& [value, origin] : {std::pair(1, v1::ORIGIN_COMPILED),
                                      {2, v1::ORIGIN_COMPILED},
                                      {1, v1::ORIGIN_CACHE},
                                      {2, v1::ORIGIN_CACHE}}) {
    root_.Write("src/config.h", Defining(value));
    const v1::Result result = Build(client_, spec);
    EXPECT_THAT(result, HasCode(CodeStoring(value)));
    EXPECT_EQ(result.origin(), origin);
  }
}

TEST_F(Headers, AHitAfterOneWithTheSameIncludesTakesOneRoundTripAndIsAsExact) {
  root_.Write("src/pick.h", "#ifdef OTHER\n#include \"other.h\"\n#else\n#define N 1\n#endif\n");
  root_.Write("src/other.h", Defining(2));
  const auto variant = [&](const char* line) {
    return Using(absl::StrCat(line, "\n#include \"pick.h\""));
  };
  for (const char* line : {"// One.", "// Two.", "#define OTHER"}) Build(client_, variant(line));

  Connection later(daemon_.settings());
  const auto round_trips_of_hit = [&](const char* line, int value) {
    const uint64_t before = daemon_.stats().round_trips();
    const v1::Result result = Build(later, variant(line));
    EXPECT_EQ(result.origin(), v1::ORIGIN_CACHE);
    EXPECT_THAT(result, HasCode(CodeStoring(value)));
    return daemon_.stats().round_trips() - before;
  };
  EXPECT_EQ(round_trips_of_hit("// One.", 1), 2U);
  EXPECT_EQ(round_trips_of_hit("// Two.", 1), 1U);
  EXPECT_EQ(round_trips_of_hit("#define OTHER", 2), 2U);
  root_.Write("src/pick.h", Defining(3));
  EXPECT_THAT(Build(later, variant("// Two.")), HasCode(CodeStoring(3)));
}

TEST_F(Headers, AFileWhoseDigestIsRememberedIsStillNoticedWhenEdited) {
  const std::string path = root_.Write("src/config.h", Defining(1));
  const fs::file_time_type mtime = fs::last_write_time(path);
  ASSERT_TRUE(Eventually(
      [&] { return fs::file_time_type::clock::now() - mtime > std::chrono::milliseconds(2100); }));
  const BuildSpec spec = Using("#include \"config.h\"");
  EXPECT_THAT(Build(client_, spec), HasCode(CodeStoring(1)));
  EXPECT_EQ(Build(client_, spec).origin(), v1::ORIGIN_CACHE);
  root_.Write("src/config.h", Defining(2));
  fs::last_write_time(path, mtime);
  EXPECT_THAT(Build(client_, spec), HasCode(CodeStoring(2)));
}

TEST_F(Headers, AClientsFileShadowsTheToolkits) {
  fs::create_directory(root_ / "inc");
  const BuildSpec spec =
      Using("#include <cuda_fp16.h>\n#ifndef N\n#define N 1\n#endif", {"-I" + (root_ / "inc")});
  EXPECT_THAT(Build(client_, spec), HasCode(CodeStoring(1)));
  root_.Write("inc/cuda_fp16.h", Defining(2));
  EXPECT_THAT(Build(client_, spec), HasCode(CodeStoring(2)));
}

TEST_F(Headers, AHeaderInAFolderThatWasMissingShadowsOnceItIsThere) {
  root_.Write("late/lib/a.h", "");
  root_.Write("late/lib/b.h", Defining(1));
  fs::create_directory(root_ / "early");
  const BuildSpec spec = Using("#include <lib/a.h>\n#include <lib/b.h>",
                               {"-I" + (root_ / "early"), "-I" + (root_ / "late")});
  EXPECT_THAT(Build(client_, spec), HasCode(CodeStoring(1)));
  EXPECT_EQ(Build(client_, spec).origin(), v1::ORIGIN_CACHE);
  fs::create_directory_symlink(root_ / "linked", root_ / "early/lib");
  EXPECT_EQ(Build(client_, spec).origin(), v1::ORIGIN_CACHE);
  root_.Write("linked/b.h", Defining(2));
  EXPECT_THAT(Build(client_, spec), HasCode(CodeStoring(2)));
}

TEST_F(Headers, PreIncludesAndRelativeFoldersStartAtTheWorkingDirectory) {
  root_.Write("inc/pre.h", Defining(1));
  BuildSpec spec = Using("", {"--pre-include=pre.h", "-Iinc"});
  spec.working_directory = root_.path();
  EXPECT_THAT(Build(client_, spec), HasCode(CodeStoring(1)));
  root_.Write("pre.h", Defining(2));
  EXPECT_THAT(Build(client_, spec), HasCode(CodeStoring(2)));
  EXPECT_THAT(Build(client_, Using("", {"-include", root_.Write("abs.h", Defining(3))})),
              HasCode(CodeStoring(3)));
}

TEST_F(Headers, InMemoryHeadersWinAsTheyDoInNvrtc) {
  root_.Write("src/n.h", Defining(1));
  root_.Write("inc/n.h", Defining(2));
  for (const std::string& name : {std::string("n.h"), root_ / "src/n.h", root_ / "inc/n.h"}) {
    for (const char* line : {"#include \"n.h\"\n", "#include <n.h>\n"}) {
      SourceSpec source = Text(line + Storing("N"), {"-I" + (root_ / "inc")}, root_ / "src/k.cu");
      source.headers = {{name, Blob(Defining(3))}};
      EXPECT_THAT(Build(client_, For(source)), HasCode(Directly(source).cubin)) << name << line;
    }
  }
}

TEST_F(Headers, TwoCheckoutsAreOneEntryAndEachSeesItsOwnPaths) {
  for (const std::string checkout : {"one", "deux é/b"}) {
    const std::string header = root_.Write(checkout + "/inc/n.h", "\n#warning hi\n" + Defining(1));
    const BuildSpec spec = Using("#include <n.h>", {"-I" + (root_ / checkout) + "/inc"}, checkout);
    const v1::Result result = Build(client_, spec);
    EXPECT_EQ(result.origin(), checkout == "one" ? v1::ORIGIN_COMPILED : v1::ORIGIN_CACHE);
    EXPECT_THAT(result.log(), HasSubstr(header + "(2): warning"));
    EXPECT_EQ(result.log(), Directly(std::get<SourceSpec>(spec.work)).log);
  }
}

TEST_F(Headers, AFileNamedAfterADigestIsOneEntryUnderAnyDigest) {
  for (const char digit : {'a', '7'}) {
    const std::string path = root_.Write(std::string(40, digit) + ".cubin.cu", "#warning hi\n");
    const v1::Result result = Build(client_, For(File(path)));
    EXPECT_EQ(result.origin(), digit == 'a' ? v1::ORIGIN_COMPILED : v1::ORIGIN_CACHE);
    EXPECT_THAT(result.log(), HasSubstr(path + "(1): warning"));
  }
}

TEST_F(Headers, WithLineInfoOrKeepPathsTheRealPathsAreInTheCode) {
  Settings keeping = daemon_.settings();
  keeping.keep_paths = true;
  Connection keeper(keeping);
  for (const std::string checkout : {"one", "two"}) {
    const v1::Result lines = Build(client_, Using(Defining(1), {"-lineinfo"}, checkout));
    EXPECT_THAT(lines.output().data(), HasSubstr(root_ / checkout));
    const BuildSpec spec =
        Using("__device__ char file[] = __FILE__;\n" + Defining(1), {}, checkout);
    EXPECT_THAT(Build(keeper, spec), HasCode(Directly(std::get<SourceSpec>(spec.work)).cubin));
  }
}

TEST_F(Headers, FilesWorkAsPeopleSaveThem) {
  root_.Write("src/é h.h", "\xef\xbb\xbf// caf\xe9\r\n#define N 1");
  EXPECT_THAT(Build(client_, Using("\xef\xbb\xbf#include \"é h.h\"\r")), HasCode(CodeStoring(1)));
  const std::string wide = root_.Write("src/wide.h", std::string("\xff\xfe/\0/\0", 6));
  EXPECT_THAT(client_.Build(Using("#include \"wide.h\"")),
              FailsWith(absl::StatusCode::kInvalidArgument, wide + " is UTF-16"));
}

TEST_F(Headers, AServerGetsOnlyWhatTheScanReachedOrTheUserAllowed) {
  const std::string secret = root_.Write("home/secret.h", Defining(1));
  fs::create_directory(root_ / "inc");
  fs::create_symlink(secret, root_ / "inc/link.h");
  const Words options = {"-I" + (root_ / "inc")};
  for (const std::string& name : {secret, std::string("../home/secret.h"), std::string("link.h")}) {
    const BuildSpec computed = Using("#define H \"" + name + "\"\n#include H", options);
    EXPECT_THAT(client_.Build(computed),
                FailsWith(absl::StatusCode::kFailedPrecondition, FileNameOf(name).data()));
    Settings allowing = daemon_.settings();
    allowing.allow_paths = {root_ / "home"};
    Connection generous(allowing);
    EXPECT_THAT(Build(generous, computed), HasCode(CodeStoring(1)));
    EXPECT_FALSE(client_.Build(computed).ok()) << "not even its digest is confirmed";

    const BuildSpec plain = Using("#include \"" + name + "\"", options);
    EXPECT_THAT(Build(client_, plain), HasCode(CodeStoring(1)));
    EXPECT_EQ(Build(client_, plain).origin(), v1::ORIGIN_CACHE);
  }
}

TEST_F(Headers, ClientsWithOneSourceAndDifferentHeadersEachGetTheirOwnCode) {
  constexpr int kClients = 8;
  std::vector<std::future<v1::Result>> builds;
  for (int i = 0; i < kClients; ++i) {
    const std::string checkout = absl::StrCat(i);
    root_.Write(checkout + "/n.h", i % 4 == 3 ? "#error broken\n" : Defining(i % 4));
    const BuildSpec spec = Using("#include \"n.h\"\n" + SlowMacros(16), {}, checkout);
    builds.push_back(std::async(std::launch::async, [this, spec] { return Build(client_, spec); }));
  }
  for (int i = 0; i < kClients; ++i) {
    if (i % 4 == 3) {
      EXPECT_THAT(builds[i].get(), FailsInCode(absl::StrCat(root_.path(), "/", i, "/n.h(1)")));
    } else {
      EXPECT_THAT(builds[i].get(), HasCode(CodeStoring(i % 4)));
    }
  }
  EXPECT_EQ(daemon_.stats().entries(), 3U);
}

TEST_F(Headers, WaitersFinishWhenTheClientServingTheJobIsKilled) {
  // The job asks for the computed header only after the slow part.
  const std::string lines = SlowMacros(17) + "#define H <n.h>\n#include H";
  root_.Write("inc/n.h", Defining(1));
  const BuildSpec spec = Using(lines, {"-I" + (root_ / "inc")});
  Process first(daemon_.Client({"compile", "src/k.cu", "-Iinc", "--arch", "90"}, root_.path()));
  ASSERT_TRUE(Eventually([&] { return daemon_.stats().compiles() == 1; }));
  first.Signal(SIGSTOP);
  const uint64_t calls = daemon_.stats().round_trips();
  auto waiter = std::async(std::launch::async, [&] { return Build(client_, spec); });
  ASSERT_TRUE(Eventually([&] { return daemon_.stats().round_trips() >= calls + 2; }));
  first.Signal(SIGKILL);
  EXPECT_THAT(waiter.get(), HasCode(CodeStoring(1)));
  EXPECT_EQ(first.Wait().code, 128 + SIGKILL);
}

TEST_F(Headers, AFileThatKeepsChangingPoisonsNothing) {
  const BuildSpec spec = Using("#include \"n.h\"");
  const std::string path = root_.Write("src/n.h", Defining(0));
  {
    const std::jthread editor([&](const std::stop_token& stop) {
      for (int i = 0; !stop.stop_requested(); ++i) WriteFile(path, Defining(i % 8)).IgnoreError();
    });
    for (int i = 0; i < 30; ++i) client_.Build(spec).IgnoreError();
  }
  for (int value = 0; value < 8; ++value) {
    root_.Write("src/n.h", Defining(value));
    EXPECT_THAT(Build(client_, spec), HasCode(CodeStoring(value)));
  }
}

TEST_F(Headers, ExplainNamesWhatDiffered) {
  const auto latest = [&] { return Execute(daemon_.Client({"explain", "--limit", "1"})).out; };
  root_.Write("src/config.h", Defining(1));
  Build(client_, Using("#include \"config.h\"", {"-DTILE=16"}));
  root_.Write("src/config.h", Defining(2));
  Build(client_, Using("#include \"config.h\"", {"-DTILE=16"}));
  EXPECT_THAT(latest(), HasSubstr("config.h changed"));
  Build(client_, Using("#include \"config.h\"", {"-DTILE=32"}));
  EXPECT_THAT(latest(), AllOf(HasSubstr("-DTILE 16 → 32"), Not(HasSubstr("config.h"))));
}

}  // namespace
}  // namespace cubind::test
