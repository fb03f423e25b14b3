#include <gmock/gmock.h>

#include "base/cuda/arch.h"
#include "base/cuda/options.h"
#include "base/digest.h"
#include "base/manifest/virtual_path.h"
#include "base/net/address.h"
#include "base/plain/fragment_kind.h"
#include "base/text.h"
#include "base/units.h"
#include "client/service/files/include_scan.h"

namespace cubind {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Words = std::vector<std::string>;

absl::StatusOr<Words> Accept(const Words& words) {
  return AcceptOptions(ParseOptions(words), {.number = 90});
}

TEST(Arch, TakesTargetsAsPeopleTypeThem) {
  for (const char* text : {"sm_90", "90", "9.0", "SM_90", "sm90", " sm_90 "}) {
    EXPECT_EQ(Arch::Parse(text)->Name(), "sm_90") << text;
  }
  EXPECT_EQ(Arch::Parse("9.0a")->Name(), "sm_90a");
  EXPECT_EQ(Arch::Parse("10.0f")->Name(), "sm_100f");
  EXPECT_EQ(Arch::Parse("COMPUTE_80")->Name(), "compute_80");
}

TEST(Arch, NamesWhatItCannotRead) {
  for (const char* text : {"sm_", "hopper", "sm_90x", "9.", "sm_-90", "sm_99999999999"}) {
    EXPECT_THAT(std::string(Arch::Parse(text).status().message()), HasSubstr(text));
  }
}

TEST(Digest, IsSha256) {
  EXPECT_EQ(Digest::Of("abc").Hex(),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Digest, FieldsCannotRunTogether) {
  EXPECT_NE(Hasher().Field("a", "bc").Finish(), Hasher().Field("ab", "c").Finish());
  EXPECT_NE(Hasher().Field("o", "a").Field("o", "b").Finish(), Hasher().Field("o", "aob").Finish());
}

TEST(Options, EqualSpellingsBecomeOneAndKeepTheirOrder) {
  EXPECT_THAT(*Accept({"-DX=1", "-U", "X", "-D", "X=2", "-O3", "-I", "a b", "-arch", "sm_90"}),
              ElementsAre("--define-macro=X=1", "--undefine-macro=X", "--define-macro=X=2", "-O3",
                          "--include-path=a b"));
}

TEST(Options, ThoseThatTouchFilesAreRefusedByName) {
  for (const char* option :
       {"--pch", "--use-bundled-headers", "-pch-dir=/tmp", "--create-pch=x", "--use-pch=x",
        "--time=t.csv", "--fdevice-time-trace=t", "-Xptxas=--options-file=x",
        "-Xptxas=-v,/etc/passwd", "--ptxas-options=--apply-controls c.bin", "-Xptxas=other.ptx"}) {
    EXPECT_THAT(std::string(Accept({option}).status().message()), HasSubstr(option));
  }
  EXPECT_TRUE(Accept({"-Xptxas=-v,-O3", "-Xptxas", "--maxrregcount=32", "-DPATH=/a/b.h"}).ok());
}

TEST(Options, ATargetMayNotContradictTheRequest) {
  EXPECT_THAT(std::string(Accept({"-arch=sm_80"}).status().message()), HasSubstr("contradicts"));
}

TEST(Units, ReadSizesAndTimes) {
  EXPECT_EQ(*ParseByteSize("1.5GiB"), 3U << 29);
  EXPECT_EQ(*ParseByteSize("10 MB"), 10'000'000U);
  EXPECT_EQ(*ParseByteSize("512Mi"), 512U << 20);
  EXPECT_EQ(*ParseTimeSpan("1h30m"), absl::Minutes(90));
  EXPECT_EQ(*ParseTimeSpan("2"), absl::Seconds(2));
  for (const char* text : {"", "-1", "0", "ten", "1XB", "1e30GiB", "nan"}) {
    EXPECT_FALSE(ParseByteSize(text).ok()) << text;
  }
  for (const char* text : {"", "-1s", "soon"}) EXPECT_FALSE(ParseTimeSpan(text).ok()) << text;
}

TEST(Address, OnlyLoopbackMayLeaveOutTheScheme) {
  EXPECT_EQ(Address::Parse("localhost:1")->ToString(), "tcp://localhost:1");
  EXPECT_EQ(Address::Parse("[::1]:1")->ToString(), "tcp://[::1]:1");
  EXPECT_EQ(Address::Parse("unix:///a b/c")->path, "/a b/c");
  for (const char* text : {"build.example:1", "127.0.0.1.example:1", "tcp://h", "tcp://h:70000"}) {
    EXPECT_FALSE(Address::Parse(text).ok()) << text;
  }
}

TEST(VirtualPath, KnowsWhenDotsLeadOut) {
  const std::string folder = VirtualFolder("include0");
  EXPECT_FALSE(LeavesVirtualFolder(folder + "/../../../x.h"));
  EXPECT_TRUE(LeavesVirtualFolder(folder + "/../../../../../../../../../x.h"));
  EXPECT_EQ(WithShortVirtualFolders("a " + folder + "/x.h"), "a <include0>/x.h");
}

TEST(Text, ControlCharactersStayText) { EXPECT_EQ(Printable("a\n\x1b[2Jé"), "a\\n\\x1b[2Jé"); }

TEST(IncludeScan, FindsEveryBranchButNoComment) {
  EXPECT_THAT(ScanIncludes("\xef\xbb\xbf#include \"a.h\"\r\n"
                           "// #include \"no.h\"\n"
                           "int x; /* a\n#include \"no.h\"\n*/ #  include<b/c.h> // d\n"
                           "#if 0 || \\\n  _LIB_HAS_INCLUDE( <e> )\n"
                           "const char* s = \"/*\";\n"
                           "#include MACRO\n"
                           "#include_next <f.h>"),
              ElementsAre(Include{"a.h", true}, Include{"b/c.h"}, Include{"e"},
                          Include{"f.h", false, true}));
}

TEST(Fragments, TextIsSourceUnlessItsNameSaysThatItWasCompiled) {
  EXPECT_TRUE(IsSourceFragment("op.cu", "// a comment"));
  EXPECT_TRUE(IsSourceFragment("op", "int x;"));
  EXPECT_FALSE(IsSourceFragment("op.ptx", "// a comment"));
  EXPECT_FALSE(IsSourceFragment("op.cu", "// a comment\n.version 8.0"));
}

}  // namespace
}  // namespace cubind
