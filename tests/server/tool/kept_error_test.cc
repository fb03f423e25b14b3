// BuildRequest.keep_errors.

#include "server/tool/nvrtc_log.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

class KeptError : public ::testing::Test {
 protected:
  static BuildSpec Keeping(SourceSpec source) {
    source.strict = true;
    BuildSpec spec = For(std::move(source));
    spec.keep_errors = true;
    return spec;
  }

  TempFolder folder_;
  TestDaemon daemon_{{"--job-timeout", "10s"}};
  Connection connection_{daemon_.settings()};
};

TEST_F(KeptError, ItIsServedWhileItsManifestHolds) {
  const BuildSpec spec = Keeping(Text("#include <v.h>\n" + Storing("V"), {"-I" + folder_.path()}));
  const auto expect_error = [&](const char* text, v1::Origin origin) {
    const v1::Result result = Build(connection_, spec);
    EXPECT_THAT(result, FailsInCode(text));
    EXPECT_EQ(result.log(), Directly(std::get<SourceSpec>(spec.work)).log);
    EXPECT_TRUE(result.is_repeatable_error());
    EXPECT_EQ(result.origin(), origin);
  };
  expect_error("v.h", v1::ORIGIN_COMPILED);
  expect_error("v.h", v1::ORIGIN_CACHE);
  folder_.Write("v.h", "#define V oops");
  expect_error("oops", v1::ORIGIN_COMPILED);
  expect_error("oops", v1::ORIGIN_CACHE);
  folder_.Write("v.h", "#define V 7");
  EXPECT_THAT(Build(connection_, spec), HasCode(Directly(Text(Storing("7"))).cubin));
}

TEST_F(KeptError, OtherRequestsNeitherStoreNorGetOne) {
  BuildSpec spec = Keeping(Text("oops"));
  for (const bool keeps : {false, true, false}) {
    spec.keep_errors = keeps;
    const v1::Result result = Build(connection_, spec);
    EXPECT_EQ(result.origin(), v1::ORIGIN_COMPILED);
    EXPECT_EQ(result.is_repeatable_error(), keeps);
  }
  EXPECT_EQ(daemon_.stats().entries(), 1);
}

TEST_F(KeptError, WarmPassesItOver) {
  Build(connection_, Keeping(Text("oops")));
  v1::WarmRequest request;
  request.add_targets("sm_80");
  EXPECT_TRUE(connection_.Warm(request, [](const auto& each) { FAIL() << each.name(); }).ok());
  EXPECT_EQ(daemon_.stats().compiles(), 1);
}

TEST_F(KeptError, OneThatUsesTheClockOrPassesALimitIsNotKept) {
  EXPECT_FALSE(Build(connection_, Keeping(Text(Storing("__TIME__")))).is_repeatable_error());
  EXPECT_EQ(daemon_.stats().entries(), 0);

  const TestDaemon hasty({"--job-timeout", "1s"});
  EXPECT_THAT(Connection(hasty.settings()).Build(Keeping(Text(SlowMacros(60)))),
              FailsWith(absl::StatusCode::kDeadlineExceeded, "--job-timeout"));
  EXPECT_EQ(hasty.stats().entries(), 0);
}

TEST(BlamesTheCode, NvrtcsErrorsAndThoseOfItsPtxasDo) {
  for (const char* text :
       {"oops; // out of memory", "#include \"none.h\"", "#error stop", "static_assert(false);",
        "__global__ void k() { asm(\"oops;\"); }",
        "__device__ void f(); __global__ void k() { f(); }",
        "__global__ void k(int* x) { __shared__ int s[99999]; s[*x] = 1; *x = s[x[1]]; }"}) {
    const std::string log = Directly(Text(text)).log;
    EXPECT_TRUE(BlamesTheCode(log)) << log;
  }
}

TEST(BlamesTheCode, LimitsFaultsAndUnknownMessagesDoNot) {
  for (const char* log : {"", "NVRTC_ERROR_COMPILATION", "k.cu(1): warning: unused\n  f(): error\n",
                          "k.cu(1): error: oops\nk.cu(9): catastrophic error: out of memory\n",
                          "k.cu(1): error: oops\nk.cu(2): internal error: assertion failed\n",
                          "k.cu(1): error: oops\nCatastrophic error: cannot open temporary file\n",
                          "ptxas fatal   : Memory allocation failure\n"}) {
    EXPECT_FALSE(BlamesTheCode(log)) << log;
  }
}

}  // namespace
}  // namespace cubind::test
