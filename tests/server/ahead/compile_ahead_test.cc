#include "absl/strings/str_split.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

constexpr int kKernels = 5;

// Each Connection is one run of a program.
class CompileAhead : public ::testing::Test {
 protected:
  CompileAhead() { root_.Write("config.h", "#define N 1\n"); }

  BuildSpec Kernel(int number, const std::string& rest = "") const {
    const std::string text =
        "#include <config.h>\n#ifndef M\n#define M 0\n#endif\n" + rest +
        Storing(absl::StrCat("N * 1000 + M * 100 + __CUDACC_VER_MAJOR__ + ", number));
    Words options = {"-I" + root_.path(), absl::StrCat("-DOWN=", number)};
    options.insert(options.end(), options_.begin(), options_.end());
    BuildSpec spec = For(Text(text, options, absl::StrCat("k", number, ".cu")), target_);
    spec.toolchain.set_pin(toolkit_);
    return spec;
  }

  std::string Oracle(const BuildSpec& spec) const {
    const auto& source = std::get<SourceSpec>(spec.work);
    Words options = source.options;
    options.push_back("-arch=" + target_);
    return CompileDirectly({source.name, std::string(source.text.data()), options}, toolkit_).cubin;
  }

  void RunOnce(int kernels = kKernels) const {
    Connection run(daemon_->settings());
    for (int i = 0; i < kernels; ++i) ASSERT_TRUE(Build(run, Kernel(i)).succeeded());
  }

  // Waits until that many guesses have ended.
  void AwaitGuesses(size_t count) const {
    EXPECT_TRUE(Eventually([&] {
      const Words parts = absl::StrSplit(daemon_->process().err(), "client=\"ahead of");
      return parts.size() > count && daemon_->stats().running_jobs() == 0;
    })) << daemon_->process().err();
  }

  void ExpectTheRestAhead() const {
    Connection run(daemon_->settings());
    ASSERT_EQ(Build(run, Kernel(0)).origin(), v1::ORIGIN_COMPILED);
    AwaitGuesses(kKernels - 1);
    for (int i = 1; i < kKernels; ++i) {
      const v1::Result result = Build(run, Kernel(i));
      EXPECT_EQ(result.origin(), v1::ORIGIN_CACHE) << i;
      EXPECT_THAT(result, HasCode(Oracle(Kernel(i))));
    }
    EXPECT_EQ(daemon_->stats().compiled_ahead(), kKernels - 1);
  }

  TempFolder root_;
  std::unique_ptr<TestDaemon> daemon_ = std::make_unique<TestDaemon>();
  Words options_;
  std::string target_ = "sm_90";
  std::string toolkit_ = Toolkit();
};

TEST_F(CompileAhead, FollowsAnEditedHeaderAndWhatItNowIncludes) {
  RunOnce();
  EXPECT_EQ(daemon_->stats().compiled_ahead(), 0U);
  root_.Write("config.h", "#include \"more.h\"\n");
  root_.Write("more.h", "#define N 2\n");
  ExpectTheRestAhead();
}

TEST_F(CompileAhead, FollowsAnotherTarget) {
  RunOnce();
  target_ = "sm_80";
  ExpectTheRestAhead();
}

TEST_F(CompileAhead, FollowsAnAddedOption) {
  RunOnce();
  options_ = {"-DM=3"};
  ExpectTheRestAhead();
}

TEST_F(CompileAhead, FollowsAChangedOption) {
  options_ = {"-DM=2"};
  RunOnce();
  options_ = {"-DM=3"};
  ExpectTheRestAhead();
}

TEST_F(CompileAhead, FollowsAnotherToolchain) {
  if (Cuda12Toolkit().empty()) GTEST_SKIP() << "CUBIND_TEST_CUDA12 names no second toolkit";
  daemon_ =
      std::make_unique<TestDaemon>(Words{"--toolchain", Cuda12Toolkit(), "--toolchain", Toolkit()});
  RunOnce();
  toolkit_ = Cuda12Toolkit();
  ExpectTheRestAhead();
}

TEST_F(CompileAhead, SurvivesARestart) {
  RunOnce();
  daemon_->Stop();
  daemon_->Start();
  root_.Write("config.h", "#define N 2\n");
  ExpectTheRestAhead();
}

TEST_F(CompileAhead, LinksWhatItHasCompiled) {
  const auto compile = [&](Connection& run, const std::string& text) {
    const SourceSpec source = Text("#include <config.h>\n" + text, {"-I" + root_.path(), "-dlto"});
    return Blob(Build(run, For(source)).output().data());
  };
  const auto run = [&](const std::function<void()>& after_first) {
    Connection client(daemon_->settings());
    const Blob first = compile(client, "__device__ int f() { return N; }");
    after_first();
    const Blob second = compile(client, "__device__ int f();\n" + Storing("f() + N"));
    return Build(client, For(LinkSpec{.fragments = {{"a", first}, {"b", second}}})).origin();
  };
  ASSERT_EQ(run([] {}), v1::ORIGIN_COMPILED);
  root_.Write("config.h", "#define N 2\n");
  EXPECT_EQ(run([&] { AwaitGuesses(2); }), v1::ORIGIN_CACHE);
}

TEST_F(CompileAhead, NeverServesAWrongGuess) {
  const auto with_own_header = [&] { return Kernel(1, "#include <own.h>\n"); };
  root_.Write("own.h", "#undef M\n#define M 1\n");
  {
    Connection earlier(daemon_->settings());
    Build(earlier, Kernel(0));
    Build(earlier, with_own_header());
  }
  root_.Write("config.h", "#define N 2\n");
  root_.Write("own.h", "#undef M\n#define M 2\n");
  Connection run(daemon_->settings());
  Build(run, Kernel(0));
  AwaitGuesses(1);
  const v1::Result result = Build(run, with_own_header());
  EXPECT_EQ(result.origin(), v1::ORIGIN_COMPILED);
  EXPECT_THAT(result, HasCode(Oracle(with_own_header())));
}

TEST_F(CompileAhead, StopsWhenItsGuessesGoUnusedAndGoesOnWhenTheyAreUsed) {
  constexpr int kReach = 16;
  RunOnce(kReach + 4);
  root_.Write("config.h", "#define N 2\n");
  Connection run(daemon_->settings());
  Build(run, Kernel(0));
  AwaitGuesses(kReach);
  // A job of its own gives a guess that was about to start the time to do so.
  Build(run, For(Text(kSaxpy)));
  EXPECT_EQ(daemon_->stats().compiled_ahead(), kReach);
  for (const int used : {1, 2}) EXPECT_EQ(Build(run, Kernel(used)).origin(), v1::ORIGIN_CACHE);
  AwaitGuesses(kReach + 3);
}

TEST_F(CompileAhead, CanBeTurnedOff) {
  daemon_ = std::make_unique<TestDaemon>(Words{"--no-compile-ahead"});
  RunOnce();
  root_.Write("config.h", "#define N 2\n");
  RunOnce();
  EXPECT_EQ(daemon_->stats().misses(), 2 * kKernels);
  EXPECT_EQ(daemon_->stats().compiled_ahead(), 0U);
}

// After its change, each guess runs until it is ended.
class EndlessGuesses : public CompileAhead {
 protected:
  BuildSpec Slow(int number) const {
    return Kernel(number, "#include <own.h>\n#if N == 2 && SLOW\n" + SlowMacros(50) + "#endif\n");
  }

  void SetUp() override {
    root_.Write("own.h", "#define SLOW 1\n");
    Connection earlier(daemon_->settings());
    Build(earlier, Kernel(0));
    for (int i = 1; i < kKernels; ++i) Build(earlier, Slow(i));
    root_.Write("config.h", "#define N 2\n");
  }

  bool EveryWorkerGuesses() const {
    return Eventually([&] { return daemon_->stats().compiled_ahead() >= 2; });
  }
};

TEST_F(EndlessGuesses, HoldUpNoRequestNotEvenOneForTheirOwnKernel) {
  Connection run(daemon_->settings());
  Build(run, Kernel(0));
  ASSERT_TRUE(EveryWorkerGuesses());
  EXPECT_TRUE(Build(run, For(Text(kSaxpy))).succeeded());
  root_.Write("own.h", "#define SLOW 0\n");
  EXPECT_THAT(Build(run, Slow(1)), HasCode(Oracle(Slow(1))));
  EXPECT_EQ(daemon_->stats().job_timeouts(), 0U);
}

TEST_F(EndlessGuesses, EndWithTheirProgram) {
  const BuildSpec first = Kernel(0);
  const auto& source = std::get<SourceSpec>(first.work);
  // It misses, and then stays because nobody reads its output.
  ASSERT_EQ(Execute({{"mkfifo", root_ / "out"}}).code, 0);
  Words words = {"compile", root_.Write("src/k0.cu", std::string(source.text.data())),
                 "--arch=sm_90", "-o", root_ / "out"};
  words.insert(words.end(), source.options.begin(), source.options.end());
  auto program = std::make_unique<Process>(daemon_->Client(words));
  ASSERT_TRUE(EveryWorkerGuesses());
  program.reset();
  EXPECT_TRUE(Eventually([&] { return daemon_->stats().running_jobs() == 0; }, absl::Seconds(50)));
  EXPECT_EQ(daemon_->stats().job_timeouts(), 0U);
}

}  // namespace
}  // namespace cubind::test
