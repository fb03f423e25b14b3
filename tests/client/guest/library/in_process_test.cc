// Building with no daemon. EitherWayTest has what it shares with the service.

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <csignal>
#include <thread>

#include "base/os/file.h"
#include "test_fragments.h"
#include "tests/client/guest/library/fixture.h"
#include "tests/support/direct.h"
#include "tests/support/process.h"

namespace cubind {
namespace {

using testing::HasSubstr;

constexpr char kText[] = "extern \"C\" __global__ void k(int* out) { *out = VALUE; }";

constexpr char kRoot[] = "extern \"C\" __global__ void root(float* x) { *x = sqrtf(*x); }";
// After it, an NVRTC makes sqrt.approx of sqrtf.
const test::Words kLastingOption = {"-Xnvvm=-Xopt", "-Xnvvm=-R", "-Xnvvm=-Xopt",
                                    "-Xnvvm=__CUDA_PREC_SQRT=0"};

Source WithLastingOption(Source source) {
  for (const std::string& word : kLastingOption) source = Source(source).Option(word);
  return source;
}

class InProcessTest : public LibraryTest {
 protected:
  InProcessTest() { unsetenv("CUBIND_IN_PROCESS"); }

  Origin OriginWith(const ClientOptions& options) const {
    return Client(options).Compile(plain_, "sm_90").origin();
  }

  const Client client_{{.in_process = InProcess::kAlways}};
  const Source plain_ = Source("k.cu", kText).Define("VALUE", 7007);
  const Source root_{"k.cu", kRoot};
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
    return Throws(ErrorCode::kUnavailable, "cubind-agent",
                  [&] { OriginWith({.in_process = InProcess::kNever}); });
  }));
}

TEST_F(InProcessDeathTest, AProgramThatMayWriteNoFileStillGetsAFreshCompiler) {
  EXPECT_TRUE(HoldsInChild([&] {
    const rlimit none{};
    setrlimit(RLIMIT_FSIZE, &none);
    PtxOf(client_, WithLastingOption(root_));
    if (PtxOf(client_, root_).find("sqrt.rn.f32") == std::string::npos) {
      return testing::AssertionFailure() << "the option outlived its compile";
    }
    test::CompileInThisProcess({"k.cu", "", {"-arch=compute_90"}});
    return Throws(ErrorCode::kFailedPrecondition, "a fresh copy", [&] { PtxOf(client_, plain_); });
  }));
}

TEST_F(InProcessDeathTest, NoOptionOutlivesItsCompileNorPassesToOrFromTheProgram) {
  EXPECT_TRUE(HoldsInChild([&] {
    const auto own_ptx = [](test::Words options) {
      options.emplace_back("-arch=compute_90");
      return test::CompileInThisProcess({"k.cu", kRoot, options}).ptx;
    };
    PtxOf(client_, WithLastingOption(root_));
    const std::string after_ours = PtxOf(client_, root_);
    const std::string programs = own_ptx({});
    own_ptx(kLastingOption);
    const std::string after_programs = PtxOf(client_, Source(root_).Define("AGAIN"));
    const auto is_exact = [](const std::string& ptx) {
      return ptx.find("sqrt.rn") != std::string::npos;
    };
    return testing::AssertionResult(is_exact(after_ours) && is_exact(programs) &&
                                    is_exact(after_programs))
           << after_ours << programs << after_programs;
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
  const Client client;
  const Binary binary = client.Compile(source, "sm_90", Format::kPtx);
  EXPECT_THAT(binary.data(), HasSubstr("7001"));
  EXPECT_EQ(binary.origin(), Origin::kInProcess);
  EXPECT_EQ(client.Compile(plain_, "sm_90").origin(), Origin::kCompiled);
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

TEST_F(InProcessTest, AnEditThatMovesNoTimeIsNoticed) {
  const std::string text = "#define VALUE 7001";
  const UniqueFd file(memfd_create("value.h", MFD_CLOEXEC));
  ASSERT_TRUE(WriteAll(file.get(), text));
  std::filesystem::create_symlink(PathOfDescriptor(file.get()), "value.h");
  auto* mapped = static_cast<char*>(
      mmap(nullptr, text.size(), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0));
  const Source source = Source(including_).IncludeFolder(".");
  EXPECT_THAT(PtxOf(client_, source), HasSubstr("7001"));
  ++mapped[text.size() - 1];
  EXPECT_THAT(PtxOf(client_, source), HasSubstr("7002"));
  munmap(mapped, text.size());
}

TEST_F(InProcessTest, OnlyCodeThatHoldsTheTimeIsCompiledAgain) {
  const Source stamped("k.cu", "__device__ char built[] = __TIME__;");
  const std::string first = PtxOf(client_, stamped);
  EXPECT_TRUE(test::Eventually([&] { return PtxOf(client_, stamped) != first; }));

  const Source source = Source(including_).FixedIncludeFolder("fixed");
  Write("fixed/value.h", "#define VALUE 7001 // Not __TIME__.");
  PtxOf(client_, source);
  Write("fixed/value.h", "#define VALUE 7002");
  EXPECT_THAT(PtxOf(client_, source), HasSubstr("7001"));
}

// A thread runs the destructors of its thread-specific data as it ends, after the unloading.
TEST_F(InProcessTest, AnUnloadedCompilerLeavesNoThreadHandlerOrKey) {
  const auto traces = [] {
    using Entries = std::filesystem::directory_iterator;
    pthread_key_t key = 0;
    pthread_key_create(&key, nullptr);
    pthread_key_delete(key);
    std::vector<intptr_t> found = {key, std::distance(Entries("/proc/self/task"), {})};
    for (int signal = 1; signal < SIGRTMIN - 2; ++signal) {
      struct sigaction action {};
      sigaction(signal, nullptr, &action);
      found.push_back(reinterpret_cast<intptr_t>(action.sa_handler));
    }
    return found;
  };
  // A sanitizer starts a thread of its own with the first.
  std::thread([] {}).join();
  const std::vector<intptr_t> before = traces();
  std::thread([&] {
    const Source two("k.cu", std::string(kRoot) + "__global__ void other(int* x) { *x = 1; }");
    client_.Compile(Source(two).Option("-split-compile=2"), "sm_90");
    client_.Compile(Link({two, plain_}).Option("-split-compile=2"), "sm_90");
    EXPECT_THROW(client_.Compile(Source("k.cu", "oops"), "sm_90"), Error);
    EXPECT_THROW(client_.Compile(Link({two, two}), "sm_90"), Error);
  }).join();
  EXPECT_TRUE(test::Eventually([&] { return traces() == before; }));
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

TEST_P(EitherWayTest, ASymbolThatIsDefinedTwiceIsAnError) {
  const Client client;
  const Source source = Source("k.cu", kText).Define("VALUE");
  client.Compile(Link({source}), "sm_90");
  const Link twice = Link({source, Source(source).Option("-lineinfo")}).WithoutLto();
  EXPECT_TRUE(Throws(ErrorCode::kBuildFailed, "Multiple definition of 'k'",
                     [&] { client.Compile(twice, "sm_90"); }));
}

TEST_P(EitherWayTest, WhatNvJitLinkWouldDropOrMisreadIsRefused) {
  const Client client;
  const Source source = Source("k.cu", kText).Define("VALUE");
  const auto link = [&](const std::string& name) {
    return client.Compile(Link({source, Fragment::FromFile(name)}), "sm_90").data();
  };
  const std::string folder = CUBIND_PREBUILT_FRAGMENTS;
  for (const char* name : {"/whole.fatbin", "/whole.packed.fatbin", "/whole.o"}) {
    EXPECT_TRUE(Throws(ErrorCode::kBuildFailed, "is not relocatable", [&] { link(folder + name); }))
        << name;
  }
  for (const std::string name : {"twice.fatbin", "twice.o", "twice.a"}) {
    const std::string whole = test::Contents(std::filesystem::path(folder) / name);
    Write(name, whole);
    EXPECT_NO_THROW(link(name));
    Write(name, whole.substr(0, whole.size() * 2 / 3));
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, name + ") is damaged", [&] { link(name); }));
  }
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, "is refused", [&] {
    client.Compile(Link({source}).Option("-Xptxas=--options-file=more.txt"), "sm_90");
  }));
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
