#include <netinet/in.h>
#include <sched.h>
#include <sys/mount.h>

#include <csignal>
#include <future>
#include <list>
#include <thread>

#include "absl/strings/match.h"
#include "tests/cluster/peers.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

const Words kOnLoopback = {"--listen",    "tcp://127.0.0.1:0", "--http",
                           "127.0.0.1:0", "--workers",         "1"};

std::string LoopbackUrl(int port) { return absl::StrCat("tcp://127.0.0.1:", port); }

// Runs `body`, and the processes that it starts, in a network of its own that has only the
// addresses of 192.0.2.0/24, with `hosts` for its names and a name server that never answers.
// Returns false if this user may not make one.
bool InOwnNetwork(const std::string& hosts, const std::function<void()>& body) {
  const auto run = [&] {
    if (FindProgram("ip").empty() || unshare(CLONE_NEWNET | CLONE_NEWNS) != 0 ||
        mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) {
      return false;
    }
    const TempFolder folder;
    for (const auto& [name, text] : Variables{{"hosts", hosts},
                                              {"resolv.conf", "nameserver 127.0.0.1\n"},
                                              {"nsswitch.conf", "hosts: files dns\n"}}) {
      const std::string path = folder.Write(name, text);
      if (mount(path.c_str(), ("/etc/" + name).c_str(), nullptr, MS_BIND, nullptr) != 0)
        return false;
    }
    EXPECT_EQ(
        Execute({{"sh", "-c", "ip link set lo up && ip address add 192.0.2.1/24 dev lo"}}).code, 0);
    const UniqueFd name_server(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    sockaddr_in address{AF_INET, htons(53), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(bind(name_server.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    body();
    return true;
  };
  return std::async(std::launch::async, run).get();
}

TEST(Replicas, TakeTurnsAndCoverForTheDeadAndTheSilent) {
  TestDaemon one(kOnLoopback);
  TestDaemon other(kOnLoopback);
  const LoopbackSocket silent;
  Connection connection(
      {.server = absl::StrCat(one.network_address(), ", ", LoopbackUrl(FreePort()), ",",
                              LoopbackUrl(silent.port), ",",
                              other.network_address().substr(sizeof "tcp:/"))});
  const BuildSpec spec = For(Text(kSaxpy));
  for (int i = 0; i < 40; ++i) ASSERT_TRUE(Build(connection, spec).succeeded());
  EXPECT_GE(one.stats().hits(), 5);
  EXPECT_GE(other.stats().hits(), 5);

  one.Kill();
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(Build(connection, spec).succeeded());
  other.Kill();
  EXPECT_THAT(connection.Build(spec), FailsWith(absl::StatusCode::kUnavailable, "refused"));
  EXPECT_THAT(Connection({.server = LoopbackUrl(silent.port)}).Build(spec),
              FailsWith(absl::StatusCode::kUnavailable, LoopbackUrl(silent.port)));
}

TEST(Replicas, AClientOutlivesARestartOfItsServer) {
  TestDaemon daemon({"--listen", LoopbackUrl(FreePort())});
  Connection connection({.server = daemon.network_address()});
  EXPECT_EQ(Build(connection, For(Text(kSaxpy))).origin(), v1::ORIGIN_COMPILED);
  EXPECT_EQ(daemon.Stop().code, 0);
  daemon.Start();
  EXPECT_EQ(Build(connection, For(Text(kSaxpy))).origin(), v1::ORIGIN_CACHE);
}

TEST(Replicas, OneThatDrainsIsNotReadyAndFinishesItsJobs) {
  TestDaemon draining(kOnLoopback);
  const TestDaemon other(kOnLoopback);
  FrozenWorker frozen(draining);
  Connection both({.server = draining.network_address() + "," + other.network_address()});
  for (int i = 0; i < 2; ++i) ASSERT_TRUE(both.Describe().ok());
  Connection connection({.server = draining.network_address()});
  auto job = std::async(std::launch::async, [&] { return Build(connection, For(Text(kSaxpy))); });
  ASSERT_TRUE(Eventually([&] { return draining.stats().running_jobs() == 1; }));
  EXPECT_THAT(HttpGet(draining, "/readyz"), HasSubstr("200 OK"));

  draining.process().Signal(SIGTERM);
  EXPECT_TRUE(Eventually([&] { return absl::StrContains(HttpGet(draining, "/readyz"), " 503 "); }));
  EXPECT_THAT(HttpGet(draining, "/healthz"), HasSubstr("200 OK"));
  EXPECT_TRUE(
      Eventually([&] { return !Connection({draining.network_address()}).GetStats().ok(); }));
  // Its open connections are told a moment later. `both` takes turns, and only `other` is idle.
  const auto reaches_other = [&] { return both.GetStats().value().running_jobs() == 0; };
  EXPECT_TRUE(Eventually([&] { return reaches_other() && reaches_other(); }));
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(Build(both, For(Text(Storing("1")))).succeeded());
  EXPECT_EQ(other.stats().hits(), 3);
  EXPECT_TRUE(draining.process().IsRunning());
  frozen.Thaw();
  EXPECT_THAT(job.get(), HasCode(Directly(Text(kSaxpy)).cubin));
  EXPECT_EQ(draining.process().Wait().code, 0);
}

TEST(Replicas, AClientFallsBackToItsOwnDaemonAndTrustsOnlyThat) {
  const TempFolder folder;
  // No scan finds this header, so only the user's own daemon is given it.
  const std::string header = folder.Write("elsewhere/v.h", "#define V 1\n");
  const std::string source = folder.Write(
      "src/k.cu", absl::StrCat("#define H \"", header, "\"\n#include H\n", Storing("V")));
  TestDaemon named({"--listen", "tcp://127.0.0.1:0", "--token-file", folder.Write("tokens", "t")});
  const OwnDaemon own({{"CUBIND_SERVER", named.network_address()}, {"CUBIND_FALLBACK", "local"}});
  const auto run = [&](Words words, const std::string& token = "t") {
    Command command = own.Client(std::move(words), folder.path());
    command.environment["CUBIND_TOKEN"] = token;
    return Execute(command);
  };
  const Words compile = {"compile", source, "--arch", "sm_90"};
  EXPECT_THAT(run(compile).err, HasSubstr("--allow-path"));
  EXPECT_EQ(run(compile, "wrong").code, 3);
  named.Kill();
  EXPECT_EQ(run(compile).code, 0);
  EXPECT_EQ(own.stats().compiles(), 1);
  EXPECT_EQ(run({"clear"}).code, 3);
  EXPECT_EQ(own.stats().entries(), 1);
  EXPECT_THAT(run({"doctor"}).out, HasSubstr("your own daemon"));
  EXPECT_THAT(run({"doctor", "--fallback", "locale"}).err, HasSubstr("write 'local'"));
  EXPECT_EQ(run({"stop", "--server", ""}).code, 0);
}

TEST(Replicas, OneNameSpreadsProcessesOverItsAddresses) {
  const std::string hosts = "192.0.2.1 cubind.test\n192.0.2.2 cubind.test\n192.0.2.3 cubind.test\n";
  const bool ran = InOwnNetwork(hosts, [] {
    const TempFolder folder;
    Authority authority;
    const Authority::Issued own = authority.Issue("DNS:cubind.test");
    std::list<TestDaemon> replicas;
    for (const char* address : {"tls://192.0.2.1:7000", "tls://192.0.2.2:7000"}) {
      replicas.emplace_back(Words{"--listen", address, "--tls-cert", own.cert, "--tls-key", own.key,
                                  "--token-file", folder.Write("tokens", "t")});
    }
    const auto compile = [&](const std::string& server) {
      return Execute({{CubindProgram(), "compile", folder.Write("k.cu", kSaxpy), "--arch", "sm_90",
                       "--server", server, "--server-ca", authority.cert()},
                      {{"CUBIND_TOKEN", "t"}},
                      folder.path()});
    };
    EXPECT_TRUE(Eventually([&] {
      const Finished run = compile("tls://cubind.test:7000");
      EXPECT_EQ(run.code, 0) << run;
      return run.code != 0 ||
             (replicas.front().stats().hits() > 0 && replicas.back().stats().hits() > 0);
    }));
    EXPECT_THAT(compile("tls://unknown.test:7000").err, HasSubstr("name server does not answer"));
    EXPECT_EQ(compile("tls://unknown.test:7000,cubind.test:7000").code, 0);
  });
  if (!ran) GTEST_SKIP() << "this needs root and iproute2, to make a network namespace";
}

TEST(Replicas, NoTokenGoesBeyondLoopbackInTheClear) {
  const bool ran = InOwnNetwork("192.0.2.1 localhost\n", [] {
    TestDaemon daemon({"--listen", "tcp://0.0.0.0:7000", "--insecure"});
    EXPECT_THAT(daemon.process().err(), HasSubstr("has no TLS and authenticates no client"));
    const auto stats = [](const std::string& server, const std::string& token) {
      return Execute({{CubindProgram(), "stats", "--server", server}, {{"CUBIND_TOKEN", token}}});
    };
    EXPECT_EQ(stats("tcp://192.0.2.1:7000", "").code, 0);
    EXPECT_EQ(stats("tcp://127.0.0.1:7000", "hunter2").code, 0);
    for (const char* server : {"tcp://192.0.2.1:7000", "localhost:7000"}) {
      const Finished run = stats(server, "hunter2");
      EXPECT_EQ(run.code, 2);
      EXPECT_THAT(run.err, AllOf(HasSubstr("in the clear"), Not(HasSubstr("hunter2"))));
    }
  });
  if (!ran) GTEST_SKIP() << "this needs root and iproute2, to make a network namespace";
}

TEST(Http, CountsWhatTheDaemonDid) {
  TestDaemon daemon(kOnLoopback);
  Connection connection(daemon.settings());
  for (int i = 0; i < 3; ++i) Build(connection, For(Text(kSaxpy)));
  Build(connection, For(Text("wrong", {}, "a\"\nb.cu")));
  const v1::Stats stats = daemon.stats();
  for (const auto& [sample, value] : std::map<std::string, double>{
           {"hits_total{tier=\"local\"}", 2},
           {"hits_total{tier=\"shared\"}", 0},
           {"misses_total", 2},
           {"jobs_total{kind=\"compile\"}", 2},
           {"job_failures_total{cause=\"code\"}", 1},
           {"job_duration_seconds_count{kind=\"compile\"}", 2},
           {"job_duration_seconds_bucket{kind=\"compile\",le=\"300\"}", 2},
           {"job_duration_seconds_count{kind=\"link\"}", 0},
           {"queued_jobs", 0},
           {"cache_entries", 1},
           {"cache_size_bytes", stats.size_bytes()},
           {"saved_seconds_total", stats.seconds_saved()}}) {
    EXPECT_NEAR(Metric(daemon, "cubind_" + sample), value, 1e-6) << sample;
  }
  EXPECT_THAT(daemon.process().err(),
              HasSubstr(R"(job kind=compile name="a\"\nb.cu" target=sm_90 result=CODE_ERROR)"));
}

TEST(Http, AnswersProbesWhateverElseComes) {
  TestDaemon daemon(kOnLoopback);
  std::vector<UniqueFd> idle(300);
  for (UniqueFd& connection : idle) connection = ConnectTo(HttpPort(daemon));
  EXPECT_THAT(HttpGet(daemon, "/healthz?verbose"), ::testing::EndsWith("\r\n\r\nok\n"));
  EXPECT_THAT(HttpExchange(daemon, "HEAD /readyz HTTP/1.0\n\n"),
              AllOf(HasSubstr("200 OK"), ::testing::EndsWith("\r\n\r\n")));
  EXPECT_THAT(HttpGet(daemon, "/<b>"), AllOf(HasSubstr(" 404 "), Not(HasSubstr("<b>"))));
  EXPECT_THAT(HttpExchange(daemon, "POST /metrics HTTP/1.1\r\n\r\n"), HasSubstr(" 405 "));
  EXPECT_THAT(HttpExchange(daemon, "\r\n\r\n"), HasSubstr(" 400 "));
  EXPECT_EQ(HttpExchange(daemon, std::string(100'000, 'x')), "");
  EXPECT_THAT(HttpGet(daemon, "/readyz"), HasSubstr("200 OK"));
}

}  // namespace
}  // namespace cubind::test
