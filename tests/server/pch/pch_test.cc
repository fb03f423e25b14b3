#include <filesystem>

#include "absl/strings/match.h"
#include "server/pch/prologue.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

TEST(Prologue, EndsAfterTheLastIncludeBeforeAnyCode) {
  const std::string start =
      "// a\r\n/* b\n*/ #define A \\\n 1\n#if A\n#include <a>\n#else\n#endif\n";
  EXPECT_EQ(PrologueOf(start + "#define TILE 4\nint x;\n#include <b>\n"), start);
  EXPECT_EQ(PrologueOf(start + "#if B\n#include <b>\nint x;\n#endif\n"), start);
  EXPECT_EQ(PrologueOf(start + "#pragma once\n#include <b>\n"), start);
  EXPECT_EQ(PrologueOf(start + "#include <b> /* c\n*/\n"), start);
  EXPECT_EQ(PrologueOf("typedef int T;\n" + start), "");
}

class Pch : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!CompileDirectly({"k.cu", "", {"--pch-messages=false"}}).succeeded) {
      GTEST_SKIP() << "this NVRTC has no precompiled headers";
    }
  }

  void WriteHeader(const std::string& text) {
    root_.Write("big.h", "#pragma once\n" + text + "\n//" + std::string(300 << 10, 'x') + "\n");
  }

  SourceSpec Source(const std::string& body, const Words& options = {}) const {
    return Text("#include \"big.h\"\n" + body, options, root_ / "k.cu");
  }

  // Compiles two bodies, and returns what the daemon then says about their prologue.
  std::string Provoke(const Words& options = {}) {
    const size_t start = daemon_->process().err().size();
    const auto news = [&] { return daemon_->process().err().substr(start); };
    for (int i = 0; i < 2; ++i)
      Build(*client_, For(Source(Storing(absl::StrCat(++bodies_)), options)));
    EXPECT_TRUE(Eventually([&] { return absl::StrContains(news(), "precompiled header for"); }));
    return news();
  }

  // The oracle is a daemon without them, since it gives NVRTC the same paths and seed.
  void ExpectAsWithout(const SourceSpec& source, std::optional<bool> uses_one) {
    const uint64_t before = daemon_->stats().precompiled_header_uses();
    const v1::Result result = Build(*client_, For(source));
    const v1::Result expected = Build(plain_client_, For(source));
    if (uses_one) {
      EXPECT_EQ(daemon_->stats().precompiled_header_uses() - before, *uses_one ? 1U : 0U);
    }
    EXPECT_TRUE(result.output().data() == expected.output().data());
    EXPECT_EQ(result.log(), expected.log());
    for (int i = 0; i < expected.lowered_names_size(); ++i) {
      EXPECT_EQ(result.lowered_names(i).name(), expected.lowered_names(i).name());
    }
  }

  TempFolder root_;
  std::unique_ptr<TestDaemon> daemon_ = std::make_unique<TestDaemon>();
  std::unique_ptr<Connection> client_ = std::make_unique<Connection>(daemon_->settings());
  TestDaemon plain_{{"--pch-memory", "0"}};
  Connection plain_client_{plain_.settings()};
  int bodies_ = 0;
};

TEST_F(Pch, ServesNewBodiesWithTheSameCodeNamesAndWarnings) {
  WriteHeader(
      "#define N 1\n#pragma nv_diag_suppress 550\n#pragma pack(push, 1)\n"
      "[[deprecated]] __device__ inline int old() { return 1; }\n"
      "template <class T> __device__ int unused_in() { T unused; return 0; }");
  ASSERT_THAT(Provoke(), HasSubstr("made a"));
  ExpectAsWithout(Source("struct S { char a; int b; };\n" + Storing("N + sizeof(S) + __LINE__")),
                  true);
  ExpectAsWithout(Source("using T = int;\n#include \"big.h\"\n" +
                         Storing("old() + unused_in<int>(); int set; set = 1")),
                  true);
  // To some releases this is another name, and the compile is then repeated without.
  ExpectAsWithout(Source("using T = int;\n#include \"./big.h\"\n" + Storing("N")), std::nullopt);
  SourceSpec named =
      Source("namespace { template <int> __global__ void t(const char** x) { *x = __FILE__; } }");
  named.name = root_ / "other.cu";
  named.name_expressions = {"t<N>"};
  ExpectAsWithout(named, true);
  ExpectAsWithout(Source(Storing("oops")), false);
  ExpectAsWithout(Source(Storing("N"), {"-DOTHER"}), false);
}

TEST_F(Pch, AnAnonymousNamespaceInThePrologueKeepsItsName) {
  const std::string hidden = "namespace { template <int> __global__ void t() {} }\n";
  const auto naming = [&](const std::string& body) {
    SourceSpec source = Source(body);
    source.name_expressions = {"t<1>"};
    return source;
  };
  WriteHeader(hidden);
  ASSERT_THAT(Provoke(), HasSubstr("made a"));
  ExpectAsWithout(naming(""), true);

  // The name follows from the first external definition, which NVRTC can overlook in a header.
  for (const char* first : {"__global__ void first() {}", "__device__ int first = 1;"}) {
    WriteHeader(hidden + first);
    ASSERT_THAT(Provoke(), HasSubstr("made a"));
    ExpectAsWithout(naming("__global__ void second() {}"), true);
    ExpectAsWithout(naming("struct NoDefinition {};"), false);
  }
}

TEST_F(Pch, KeepsPragmaOnceForAHeadersOtherNames) {
  WriteHeader("#ifdef V\n#undef V\n#define V 999\n#else\n#define V 111\n#endif");
  std::filesystem::create_symlink("big.h", root_ / "soft.h");
  std::filesystem::create_hard_link(root_ / "big.h", root_ / "hard.h");
  ASSERT_THAT(Provoke(), HasSubstr("made a"));
  for (const std::string& name : {std::string("soft.h"), std::string("hard.h"), root_ / "big.h"}) {
    const SourceSpec source = Source("using T = int;\n#include \"" + name + "\"\n" + Storing("V"));
    EXPECT_THAT(Build(*client_, For(source)), HasCode(Directly(Text(Storing("111"))).cubin))
        << name;
  }
}

TEST_F(Pch, IsNeverStale) {
  WriteHeader("#define N 1");
  ASSERT_THAT(Provoke(), HasSubstr("made a"));
  ExpectAsWithout(Source(Storing("N")), true);
  WriteHeader("#define N 2");
  ExpectAsWithout(Source(Storing("N")), false);
  WriteHeader("#define N 1");
  ExpectAsWithout(Source(Storing("-N")), true);
}

TEST_F(Pch, OneThatWouldChangeAResultIsNotUsed) {
  for (const char* header :
       {"#warning from the header", "__device__ const char* base = __BASE_FILE__;"}) {
    WriteHeader(header);
    EXPECT_THAT(Provoke(), HasSubstr("no precompiled header")) << header;
  }
  EXPECT_EQ(daemon_->stats().precompiled_headers(), 0U);
}

TEST_F(Pch, TheLeastRecentlyUsedMakesRoom) {
  WriteHeader("");
  const std::string log = Provoke();
  const double mebibytes = std::stod(log.substr(log.find(", of ") + 5));
  daemon_ =
      std::make_unique<TestDaemon>(Words{"--pch-memory", absl::StrCat(mebibytes * 1.5, "MiB")});
  client_ = std::make_unique<Connection>(daemon_->settings());
  ASSERT_THAT(Provoke({"-DA"}), HasSubstr("made a"));
  ASSERT_THAT(Provoke({"-DB"}), HasSubstr("made a"));
  ExpectAsWithout(Source(Storing("0"), {"-DA"}), false);
  ExpectAsWithout(Source(Storing("0"), {"-DB"}), true);
}

}  // namespace
}  // namespace cubind::test
