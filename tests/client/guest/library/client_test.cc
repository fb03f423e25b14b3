// The public library, as far as it goes without a GPU.

#include <atomic>
#include <optional>
#include <thread>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "tests/client/guest/library/fixture.h"

namespace cubind {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr char kElf[] = "\177ELF";
constexpr char kCaller[] = R"(
extern "C" __device__ int value();
extern "C" __global__ void caller(int* out) { *out = value(); }
)";

Source Storing(const std::string& value) {
  return {"store.cu", "extern \"C\" __global__ void store(int* out) { *out = " + value + "; }"};
}

Source Returning(const std::string& value) {
  return {"value.cu", "extern \"C\" __device__ int value() { return " + value + "; }"};
}

// GoogleTest runs a suite of this name first, before another test has made a request.
using FirstRequestDeathTest = LibraryTest;

TEST_F(FirstRequestDeathTest, ChildrenCanUseAClientThatTheParentNeverDid) {
  const Client client;
  for (const Origin expected : {Origin::kCompiled, Origin::kCache}) {
    EXPECT_TRUE(HoldsInChild([&] {
      return testing::AssertionResult(client.CompileAsync(Storing("1"), "sm_90").Get().origin() ==
                                      expected);
    }));
  }
  EXPECT_EQ(client.Compile(Storing("1"), "sm_90").origin(), Origin::kCache);
}

using ClientTest = LibraryTest;

TEST_F(ClientTest, AHitAfterARestartIsWhatTheMissWas) {
  const Client client;
  const Source source = Source("k.cu", "template <int N> __global__ void k() { int unused; }")
                            .NameExpression("k<1 + 2>");
  const Binary miss = client.Compile(source, "9.0");
  EXPECT_EQ(miss.origin(), Origin::kCompiled);
  EXPECT_EQ(miss.target(), "sm_90");
  EXPECT_EQ(miss.format(), Format::kCubin);
  EXPECT_THAT(miss.data(), StartsWith(kElf));
  EXPECT_THAT(miss.log(), HasSubstr("k.cu(1): warning"));
  EXPECT_EQ(miss.lowered_names().at("k<1 + 2>"), "_Z1kILi3EEvv");
  EXPECT_EQ(miss.key().size(), 64);

  StopDaemon();
  const Binary hit = client.Compile(source, "sm_90");
  EXPECT_STREQ(ToString(hit.origin()), "cache");
  EXPECT_EQ(hit.data(), miss.data());
  EXPECT_EQ(hit.log(), miss.log());
  EXPECT_EQ(hit.lowered_names(), miss.lowered_names());
  EXPECT_EQ(hit.key(), miss.key());
}

TEST_P(EitherWayTest, TargetsComeBackInTheirOrder) {
  const auto built = Client().CompileForTargets(Storing("1"), {"sm_90a", "compute_80", "sm_80"});
  ASSERT_EQ(built.size(), 3);
  EXPECT_EQ(built[0].target(), "sm_90a");
  EXPECT_EQ(built[1].format(), Format::kPtx);
  EXPECT_THAT(built[1].data(), HasSubstr(".target sm_80"));
  EXPECT_THAT(built[2].data(), StartsWith(kElf));
}

TEST_P(EitherWayTest, ChangingACopyLeavesTheOriginal) {
  const Client client;
  const Source original = Storing("A + B").Define("A", "7000").Define("B");
  Source copy = original;
  const Link link({copy});
  copy.Option("-UB").Define("B", 0);
  EXPECT_THAT(PtxOf(client, copy), HasSubstr("7000"));
  EXPECT_THAT(PtxOf(client, original), HasSubstr("7001"));
  EXPECT_THAT(PtxOf(client, link), HasSubstr("7001"));
}

TEST_P(EitherWayTest, HeadersComeFromMemoryAndFromTheDisk) {
  Write("my café/k.cu",
        "\xEF\xBB\xBF#include \"near.h\"\r\n#include <far.h>\r\n#include <held.h>\r\n"
        "__global__ void k(int* out) { *out = NEAR + FAR + HELD; }");
  Write("my café/near.h", "#define NEAR 7000");
  Write("far away/far.h", "#define FAR 200");
  const Source source = Source::FromFile("my café/k.cu")
                            .IncludeFolder("far away")
                            .Header("held.h", "#define HELD 30");
  const Client client;
  EXPECT_THAT(PtxOf(client, source), HasSubstr("7230"));
  Write("far away/far.h", "#define FAR 400");
  EXPECT_THAT(PtxOf(client, source), HasSubstr("7430"));
}

TEST_P(EitherWayTest, LinksSourcesBinariesFilesAndBytes) {
  const Client client;
  const Binary caller = client.Compile(Source("caller.cu", kCaller), "sm_80", Format::kLtoIr);
  EXPECT_EQ(caller.format(), Format::kLtoIr);
  Write("caller.ltoir", caller.data());
  Write("caller.cu", kCaller);
  for (const Fragment& fragment :
       {Fragment(caller), Fragment::FromFile("caller.ltoir"), Fragment::FromFile("caller.cu"),
        Fragment::FromBytes("ir", caller.data()), Fragment::FromBytes("text", kCaller)}) {
    const std::string ptx = PtxOf(client, Link({fragment}).Add(Returning("7007")));
    EXPECT_THAT(ptx, HasSubstr("7007"));
    EXPECT_THAT(ptx, Not(HasSubstr("call.uni")));
  }
}

TEST_P(EitherWayTest, ALinkWithoutLtoKeepsTheCall) {
  const Client client;
  Link link({Source("caller.cu", kCaller), Returning("1")});
  EXPECT_THAT(client.Compile(link, "sm_90").data(), Not(HasSubstr(".text.value")));
  EXPECT_THAT(client.Compile(link.WithoutLto(), "sm_90").data(), HasSubstr(".text.value"));
}

TEST_P(EitherWayTest, CodeThatDoesNotBuildThrowsWithItsLog) {
  const Client client;
  try {
    client.Compile(Storing("nothing"), "sm_90");
    ADD_FAILURE() << "it compiled";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::kBuildFailed);
    EXPECT_THAT(error.log(), HasSubstr("store.cu(1): error: identifier \"nothing\""));
    EXPECT_THAT(error.what(), StartsWith("store.cu does not compile for sm_90:\nstore.cu(1)"));
  }
  const Source caller("caller.cu", kCaller);
  EXPECT_TRUE(
      Throws(ErrorCode::kBuildFailed, "'value'", [&] { client.Compile(Link({caller}), "sm_90"); }));
  EXPECT_TRUE(Throws(ErrorCode::kBuildFailed, "value.cu(1): error", [&] {
    PtxOf(client, Link({caller, Returning("nothing")}));
  }));
}

TEST_P(EitherWayTest, WrongCallsNameTheirCause) {
  const Client client;
  const Source good = Storing("1");
  constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;
  EXPECT_TRUE(Throws(kInvalid, "hopper", [&] { client.Compile(good, "hopper"); }));
  EXPECT_TRUE(Throws(kInvalid, "no target", [&] { client.CompileForTargets(good, {}); }));
  EXPECT_TRUE(Throws(kInvalid, "--bogus", [&] { PtxOf(client, Source(good).Option("--bogus")); }));
  {
#ifdef __SANITIZE_ADDRESS__
    // A handle whose options nvJitLink refused is left alone, since some releases crash on its end.
    const __lsan::ScopedDisabler kept_handle;
#endif
    EXPECT_TRUE(Throws(kInvalid, "-bogus", [&] { PtxOf(client, Link({good}).Option("-bogus")); }));
  }
  EXPECT_TRUE(Throws(kInvalid, "fragment", [&] { PtxOf(client, Link()); }));
  const std::string cubin = client.Compile(Source(good).Option("-rdc=true"), "sm_90").data();
  EXPECT_TRUE(Throws(kInvalid, "half.cubin", [&] {
    client.Compile(Link({Fragment::FromBytes("half.cubin", cubin.substr(0, 500))}), "sm_90");
  }));
  EXPECT_TRUE(Throws(ErrorCode::kNotFound, "absent.cu", [] { Source::FromFile("absent.cu"); }));
  EXPECT_TRUE(Throws(ErrorCode::kNotFound, "absent.o", [] { Fragment::FromFile("absent.o"); }));
  EXPECT_TRUE(Throws(kInvalid, "max_threads", [] { Client({.max_threads = 0}); }));
  EXPECT_TRUE(Throws(ErrorCode::kFailedPrecondition, "7.5",
                     [&] { PtxOf(Client({.toolchain = "7.5"}), good); }));
  EXPECT_THAT(PtxOf(client, good), HasSubstr(".entry store"));
}

TEST_F(ClientTest, AnOptionWinsOverItsVariable) {
  const std::string folder = std::filesystem::current_path();
  setenv("CUBIND_SERVER", ("unix:" + folder + "/variable").c_str(), 1);
  EXPECT_TRUE(Throws(ErrorCode::kUnavailable, "/variable", [] { PtxOf({}, Storing("1")); }));
  EXPECT_TRUE(Throws(ErrorCode::kUnavailable, "/option", [&] {
    PtxOf(Client({.server = "unix:" + folder + "/option"}), Storing("1"));
  }));
}

TEST_F(ClientTest, WithoutAGpuLoadingSaysSo) {
  if (HasGpu()) GTEST_SKIP() << "this machine has a GPU";
  const Client client;
  const Binary cubin = client.Compile(Storing("1"), "sm_90");
  const Future<Module> later = client.LoadAsync(Storing("1"));
  for (const std::function<void()>& call : std::vector<std::function<void()>>{
           [&] { client.Load(Storing("1")); }, [&] { client.Load(cubin); }, [&] { later.Get(); },
           [&] { client.Compile(Storing("1"), "native"); }, [] { CurrentTarget(); }}) {
    EXPECT_TRUE(Throws(ErrorCode::kNoGpu, "no GPU", call));
  }
}

TEST_F(ClientTest, AHundredThreadsCauseOneCompile) {
  const Client client;
  std::vector<std::string> results(100);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (std::string& ptx : results)
    threads.emplace_back([&] { ptx = PtxOf(client, Storing("7007")); });
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(results, testing::Each(HasSubstr("7007")));
  EXPECT_EQ(Counter("compiles"), 1);
}

TEST_P(EitherWayTest, ABatchOutlivesItsClientAndOneFailure) {
  std::vector<Source> sources;
  for (int i = 0; i < 8; ++i) sources.push_back(Storing(i == 3 ? "bad" : std::to_string(7000 + i)));
  const auto futures = Client({.max_threads = 2}).CompileBatch(sources, "sm_90", Format::kPtx);
  for (int i = 0; i < 8; ++i) {
    EXPECT_TRUE(futures[i].IsReady());
    if (i == 3) {
      EXPECT_TRUE(Throws(ErrorCode::kBuildFailed, "\"bad\"", [&] { futures[i].Get(); }));
    } else {
      EXPECT_THAT(futures[i].Get().data(), HasSubstr(std::to_string(7000 + i)));
    }
  }
}

TEST_P(EitherWayTest, AnAsynchronousCallKeepsItsWorkingDirectory) {
  Write("value.h", "7001");
  Write("other/value.h", "7002");
  const Client client({.max_threads = 1});
  const Future<Binary> blocker = client.CompileAsync(Storing("1"), "sm_90");
  const Future<Binary> ptx = client.CompileAsync(Storing("\n#include \"value.h\"\n"), "compute_90");
  std::filesystem::current_path("other");
  EXPECT_THAT(ptx.Get().data(), HasSubstr("7001"));
}

TEST_F(ClientTest, AChildForkedAmidRequestsThrowsAndTheParentGoesOn) {
  std::optional<Client> client = Client();
  const Future<Binary> done = client->CompileAsync(Storing("7007"), "compute_90");
  done.Get();
  std::atomic<bool> stop = false;
  std::thread busy([&] {
    while (!stop) EXPECT_THAT(PtxOf(*client, Storing("7007")), HasSubstr("7007"));
  });
  for (int i = 0; i < 20; ++i) {
    const Future<Binary> pending = client->CompileAsync(Storing(std::to_string(i)), "sm_90");
    EXPECT_TRUE(HoldsInChild([&] {
      const auto refuses = [](const std::function<void()>& call) {
        return Throws(ErrorCode::kFailedPrecondition, "fork", call);
      };
      if (auto old = refuses([&] { PtxOf(*client, Storing("1")); }); !old) return old;
      if (auto fresh = refuses([&] { PtxOf({}, Storing("1")); }); !fresh) return fresh;
      client.reset();
      const bool ended = refuses([&] { pending.Get(); }) || !pending.Get().data().empty();
      return testing::AssertionResult(ended && pending.IsReady() && !done.Get().data().empty());
    }));
    EXPECT_THAT(pending.Get().data(), StartsWith(kElf));
  }
  stop = true;
  busy.join();
}

}  // namespace
}  // namespace cubind
