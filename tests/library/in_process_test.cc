// Building with no daemon. EitherWayTest has what it shares with the service.

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/os/file.h"
#include "test_fragments.h"
#include "tests/library/fixture.h"
#include "tests/support/direct.h"

namespace cubind {

// As programs of the first release have it.
struct ReleasedClientOptions {
  std::string server, token, server_ca, client_cert, client_key, fallback, toolchain;
  bool keep_paths = false;
  std::vector<std::string> allow_paths;
  int max_threads = 32;
  int padding = static_cast<int>(InProcess::kAlways);
};
void ReleasedClient(void* place, const ReleasedClientOptions&) asm(
    "_ZN6cubind4abi16ClientC1ERKNS0_13ClientOptionsE");

namespace {

using testing::HasSubstr;

constexpr char kText[] = "extern \"C\" __global__ void k(int* out) { *out = VALUE; }";

class InProcessTest : public LibraryTest {
 protected:
  InProcessTest() { unsetenv("CUBIND_IN_PROCESS"); }

  Origin OriginWith(const ClientOptions& options) const {
    return Client(options).Compile(plain_, "sm_90").origin();
  }

  const Client client_{{.in_process = InProcess::kAlways}};
  const Source plain_ = Source("k.cu", kText).Define("VALUE", 7007);
  const Source including_{"k.cu", std::string("#include <value.h>\n") + kText};
  const std::string down_ = "unix:" + std::filesystem::absolute("down").string();
};

// GoogleTest runs a suite of this name first, before another test has made a request.
using InProcessDeathTest = InProcessTest;

TEST_F(InProcessDeathTest, AProgramThatMayStartNoProcessStillCompiles) {
  EXPECT_TRUE(HoldsInChild([&] {
    std::vector<sock_filter> rules = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
    for (const unsigned call : {SYS_clone, SYS_fork, SYS_vfork, SYS_execve}) {
      rules.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
      rules.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM));
    }
    rules.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    const sock_fprog filter{static_cast<uint16_t>(rules.size()), rules.data()};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) {
      return testing::AssertionFailure() << "the filter was refused";
    }
    if (OriginWith({}) != Origin::kInProcess) return testing::AssertionFailure() << "a daemon ran";
    return Throws(ErrorCode::kUnavailable, "cubind-relay",
                  [&] { OriginWith({.in_process = InProcess::kNever}); });
  }));
}

// In a child, since nvJitLink 13.0 crashes on this in a process that has linked with LTO.
TEST_F(InProcessDeathTest, ASymbolThatIsDefinedTwiceIsAnError) {
  EXPECT_TRUE(HoldsInChild([&] {
    const Link twice = Link({plain_, Source(plain_).Option("-lineinfo")}).WithoutLto();
    return Throws(ErrorCode::kBuildFailed, "Multiple definition of 'k'",
                  [&] { client_.Compile(twice, "sm_90"); });
  }));
}

TEST_F(InProcessTest, ADaemonIsPreferredAndIsGivenNothing) {
  EXPECT_EQ(OriginWith({.in_process = InProcess::kAlways}), Origin::kInProcess);
  EXPECT_FALSE(std::filesystem::exists("cache"));
  EXPECT_EQ(OriginWith({}), Origin::kCompiled);
}

TEST_F(InProcessTest, ItStandsInForADaemonThatCannotStartUnlessForbidden) {
  Write("cache/run", "a file, where the socket's folder would be");
  EXPECT_STREQ(ToString(OriginWith({})), "in_process");
  EXPECT_TRUE(Throws(ErrorCode::kUnavailable, "cache/run",
                     [&] { OriginWith({.in_process = InProcess::kNever}); }));
  setenv("CUBIND_IN_PROCESS", "never", 1);
  EXPECT_THROW(OriginWith({}), Error);
  EXPECT_EQ(OriginWith({.in_process = InProcess::kFallback}), Origin::kInProcess);
  setenv("CUBIND_IN_PROCESS", "perhaps", 1);
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, "CUBIND_IN_PROCESS", [] { Client(); }));
  std::filesystem::remove("cache/run");
}

TEST_F(InProcessTest, ANamedServerThatIsDownIsAnErrorUnlessAFallbackWasAskedFor) {
  Write("cache/run", "");
  EXPECT_TRUE(Throws(ErrorCode::kUnavailable, "/down", [&] { OriginWith({.server = down_}); }));
  EXPECT_EQ(OriginWith({.server = down_, .fallback = "local"}), Origin::kInProcess);
  std::filesystem::remove("cache/run");
  EXPECT_EQ(OriginWith({.server = down_, .fallback = "local"}), Origin::kCompiled);
}

TEST_F(InProcessTest, AFolderThatOnlyThisProcessCanNameIsNotLookedUpByTheRelay) {
  Write("own/value.h", "#define VALUE 7001");
  const UniqueFd folder(open("own", O_PATH | O_CLOEXEC));
  const Source source = Source(including_).IncludeFolder("/dev/fd/" + std::to_string(folder.get()));
  EXPECT_THAT(PtxOf({}, source), HasSubstr("7001"));
}

TEST_F(InProcessTest, TheOptionsOfTheFirstReleaseAreReadAndNoFurther) {
  alignas(Client) char place[sizeof(Client)];
  ReleasedClient(place, {.server = down_});
  auto* client = reinterpret_cast<Client*>(place);
  EXPECT_TRUE(Throws(ErrorCode::kUnavailable, "/down", [&] { PtxOf(*client, plain_); }));
  std::destroy_at(client);
}

TEST_F(InProcessTest, TheCodeIsThatOfEachToolkitCalledDirectly) {
  for (const std::string& toolkit : {test::Toolkit(), test::Cuda12Toolkit()}) {
    if (toolkit.empty()) continue;
    const Client client({.toolchain = toolkit, .in_process = InProcess::kAlways});
    const auto direct =
        test::CompileDirectly({"k.cu", kText, {"-arch=sm_80", "-DVALUE=7007"}}, toolkit);
    EXPECT_EQ(client.Compile(plain_, "sm_80").data(), direct.cubin);
    const Binary part = client.Compile(plain_, "sm_80", Format::kLtoIr);
    EXPECT_EQ(client.Compile(Link({part}), "sm_90").data(),
              test::LinkDirectly({part.data()}, {"-arch=sm_90", "-lto"}, toolkit).cubin);
  }
}

TEST_F(InProcessTest, EmbeddedHeadersAndFragmentsGiveTheDaemonsCode) {
  const Source source = Source("k.cu", R"(
      #include <mylib/a.cuh>
      template <int N> __global__ void k(int* out) { assert(out); *out = A + N; })")
                            .IncludeFolder(sample::Headers())
                            .NameExpression("k<3>");
  const Link link({sample::Variant<float, 16, sample::VariantOp::Max>(), plain_});
  for (const Program& program : {Program(source), Program(link)}) {
    const Binary served = Client().Compile(program, "sm_90");
    const Binary own = client_.Compile(program, "sm_90");
    EXPECT_EQ(served.origin(), Origin::kCompiled);
    EXPECT_EQ(own.data(), served.data());
    EXPECT_EQ(own.lowered_names(), served.lowered_names());
  }
}

// Only a result from memory can have a fixed folder's earlier text.
TEST_F(InProcessTest, ResultsAreKeptInMemoryForAllClients) {
  const Source source = Source(including_).FixedIncludeFolder("fixed");
  Write("fixed/value.h", "#define VALUE 7001");
  EXPECT_THAT(PtxOf(client_, source), HasSubstr("7001"));
  Write("fixed/value.h", "#define VALUE 7002");
  const Client other({.in_process = InProcess::kAlways});
  EXPECT_THAT(PtxOf(other, source), HasSubstr("7001"));
  EXPECT_THAT(PtxOf(other, Source(source).Define("OTHER")), HasSubstr("7002"));
}

TEST_F(InProcessTest, ManyThreadsEachGetTheirOwnHeaders) {
  std::vector<Program> programs;
  for (int i = 0; i < 24; ++i) {
    const std::string value = std::to_string(7000 + i % 12);
    Write(value + "/value.h", "#define VALUE " + value);
    programs.emplace_back(Link({Source(including_).IncludeFolder(value)}));
  }
  const auto results = client_.CompileBatch(programs, "sm_90", Format::kPtx);
  for (int i = 0; i < 24; ++i) {
    EXPECT_THAT(results[i].Get().data(), HasSubstr(std::to_string(7000 + i % 12)));
  }
}

TEST_F(InProcessTest, AHeaderThatComesGoesOrChangesIsNoticedAtOnce) {
  const Source source = Source(including_).IncludeFolder("first").Option("-I second");
  const auto expect = [&](const char* value) {
    EXPECT_THAT(PtxOf(client_, source), HasSubstr(value));
    EXPECT_THAT(PtxOf(client_, Link({source})), HasSubstr(value));
  };
  Write("second/value.h", "#define VALUE 7001");
  expect("7001");
  Write("second/value.h", "#define VALUE 7002");
  expect("7002");
  Write("first/value.h", "\xEF\xBB\xBF#define VALUE 7003");
  expect("7003");
  std::filesystem::remove("first/value.h");
  expect("7002");
  Write("first/value.h", "\xFF\xFE#");
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, "first/value.h is UTF-16",
                     [&] { PtxOf(client_, source); }));
}

TEST_F(InProcessTest, TheProgramsOwnCallsOfNvrtcSeeThePlainDisk) {
  PtxOf(client_, Source(plain_).IncludeFolder(sample::Headers()));
  Write("value.h", "#define VALUE 7007");
  const auto compile = [](const std::string& line) {
    return test::CompileInThisProcess(
        {"k.cu", line + kText, {"-arch=compute_90", "-I/embedded:sample::Headers"}});
  };
  EXPECT_THAT(compile("#include \"value.h\"\n").ptx, HasSubstr("7007"));
  EXPECT_THAT(compile("#include <mylib/a.cuh>\n").log, HasSubstr("mylib/a.cuh"));
}

TEST_P(EitherWayTest, ACubinThatWouldBeDroppedAndASecondTargetAreErrors) {
  const Client client;
  const Source source = Source("k.cu", kText).Define("VALUE");
  EXPECT_TRUE(Throws(ErrorCode::kBuildFailed, "-rdc=true",
                     [&] { client.Compile(Link({client.Compile(source, "sm_90")}), "sm_90"); }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, "contradicts", [&] {
    client.Compile(Source(source).Option("-arch").Option("sm_80"), "sm_90");
  }));
}

}  // namespace
}  // namespace cubind
