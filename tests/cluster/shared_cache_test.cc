#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <csignal>
#include <future>
#include <list>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "tests/cluster/peers.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

constexpr char kUp[] = "cubind_shared_cache_up";
constexpr char kWaits[] = "cubind_shared_cache_waits_total";

// Passes connections on to a port, and holds each reply back while `is_slow`.
class SlowLink {
 public:
  explicit SlowLink(int target)
      : acceptor_([this, target] {
          std::list<std::jthread> relays;
          for (int fd = 0; (fd = accept4(socket_.fd.get(), nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
            relays.emplace_back([this, fd, target] { Relay(UniqueFd(fd), ConnectTo(target)); });
          }
        }) {}
  ~SlowLink() { shutdown(socket_.fd.get(), SHUT_RDWR); }

  std::string url() const { return absl::StrCat("redis://127.0.0.1:", socket_.port); }
  std::atomic<bool> is_slow = false;

 private:
  void Relay(const UniqueFd& near, const UniqueFd& far) const {
    pollfd ends[] = {{near.get(), POLLIN}, {far.get(), POLLIN}};
    while (poll(ends, 2, -1) > 0) {
      const int from = ends[0].revents != 0 ? 0 : 1;
      char buffer[1 << 16];
      const ssize_t count = read(ends[from].fd, buffer, sizeof buffer);
      if (from == 1 && is_slow) absl::SleepFor(absl::Milliseconds(400));
      if (count <= 0 || send(ends[1 - from].fd, buffer, count, MSG_NOSIGNAL) != count) return;
    }
  }

  LoopbackSocket socket_;
  std::jthread acceptor_;
};

class SharedCache : public ::testing::Test {
 protected:
  TestDaemon& AddReplica(Words flags = {}, const std::string& url = "") {
    flags.insert(flags.end(), {"--shared-cache", url.empty() ? valkey_.url() : url,
                               "--shared-cache-secret-file", secret_, "--workers", "1", "--http",
                               "127.0.0.1:0", "--listen", "tcp://127.0.0.1:0"});
    return replicas_.emplace_back(flags);
  }

  static v1::Result Ask(const TestDaemon& replica, const BuildSpec& spec) {
    Connection connection(replica.settings());
    return Build(connection, spec);
  }
  static std::future<v1::Result> AskLater(const std::string& server, const BuildSpec& spec) {
    return std::async(std::launch::async, [=] {
      Connection connection({.server = server});
      return Build(connection, spec);
    });
  }
  BuildSpec NewKernel() { return For(Text(Storing(absl::StrCat(++kernels_)))); }

  void ExpectSharing(TestDaemon& one, TestDaemon& other) {
    ASSERT_TRUE(Eventually([&] { return Metric(one, kUp) == 1 && Metric(other, kUp) == 1; }));
    const BuildSpec spec = NewKernel();
    EXPECT_EQ(Ask(one, spec).origin(), v1::ORIGIN_COMPILED);
    EXPECT_EQ(Ask(other, spec).origin(), v1::ORIGIN_SHARED_CACHE);
  }
  bool HasLease() const { return valkey_.ForEachKey("cubind:1:lease:*") > 0; }

  TempFolder folder_;
  std::string secret_ = folder_.Write("secret", "a secret of the replicas\n");
  TestValkey valkey_;
  std::unique_ptr<SlowLink> link_;
  std::list<TestDaemon> replicas_;
  int kernels_ = 0;
};

TEST_F(SharedCache, ThreeReplicasAnd48ClientsCompileTenKernelsOnceEach) {
  constexpr int kKernels = 10;
  constexpr int kClients = 48;
  std::vector<TestDaemon*> three = {&AddReplica(), &AddReplica(), &AddReplica()};
  Words addresses;
  for (const TestDaemon* replica : three) addresses.push_back(replica->network_address());
  folder_.Write("base.h", "#define BASE 100\n");
  Words expected;
  for (int i = 0; i < kKernels; ++i) {
    const std::string text = i % 2 == 0
                                 ? Storing(absl::StrCat(i))
                                 : "#include \"base.h\"\n" + Storing(absl::StrCat("BASE+", i));
    expected.push_back(Directly(File(folder_.Write(absl::StrCat(i, ".cu"), text))).cubin);
  }

  // Each client asks for all ten, in one of five orders. They stand for other machines, so they
  // must not take the cores from Valkey, which the replicas would then give up as slow. The kernel
  // shares the cores out by session first, hence one shell for all.
  const char* script = R"(
    ask() {
      for i in 0 1 2 3 4 5 6 7 8 9; do
        k=$(((i + $1 % 5) % 10))
        "$0" compile $k.cu --arch sm_90 -o $1-$k.cubin || return
      done
    }
    for client in $(seq 0 $(($1 - 1))); do ask $client & all="$all $!"; done
    for each in $all; do wait $each || exit; done)";
  const Finished clients =
      Execute({{"nice", "-n", "10", "sh", "-c", script, CubindProgram(), absl::StrCat(kClients)},
               {{"CUBIND_SERVER", absl::StrJoin(addresses, ",")}},
               folder_.path()});
  ASSERT_EQ(clients.code, 0) << clients.err;
  for (int i = 0; i < kClients * kKernels; ++i) {
    const std::string name = absl::StrCat(i / kKernels, "-", i % kKernels, ".cubin");
    ASSERT_TRUE(Contents(folder_ / name) == expected[i % kKernels]) << name;
  }
  uint64_t compiles = 0;
  for (TestDaemon* replica : three) {
    EXPECT_THAT(replica->process().err(), Not(HasSubstr("going on without it")));
    compiles += replica->stats().compiles();
    EXPECT_GT(replica->stats().hits(), kClients);
  }
  EXPECT_EQ(compiles, kKernels);

  TestDaemon& fresh = AddReplica();
  for (int i = 0; i < kKernels; ++i) {
    const Finished run = Execute(fresh.Client(
        {"compile", absl::StrCat(i, ".cu"), "--arch", "sm_90", "-o", "fresh", "--json"},
        folder_.path()));
    EXPECT_THAT(run.out, HasSubstr("\"shared_cache\"")) << run;
    EXPECT_TRUE(Contents(folder_ / "fresh") == expected[i]) << i;
  }
  EXPECT_EQ(fresh.stats().compiles(), 0);
  EXPECT_EQ(Metric(fresh, "cubind_hits_total{tier=\"shared\"}"), kKernels);
}

TEST_F(SharedCache, AClusterOfOneShardServesResultsAndLeases) {
  // The bus would otherwise take the port that is 10000 higher.
  const TestValkey cluster(
      {"--cluster-enabled", "yes", "--cluster-port", absl::StrCat(FreePort())});
  cluster.Run({"CLUSTER", "ADDSLOTSRANGE", "0", "16383"});
  ASSERT_TRUE(Eventually([&] {
    return absl::StrContains(cluster.Run({"CLUSTER", "INFO"}).text, "cluster_state:ok");
  }));
  TestDaemon& one = AddReplica({}, cluster.url());
  TestDaemon& other = AddReplica({}, cluster.url());
  ExpectSharing(one, other);
  EXPECT_TRUE(Eventually([&] { return cluster.ForEachKey("cubind:1:version:*") == 1; }));
  EXPECT_THAT(one.process().err(), Not(HasSubstr("refused a call")));
}

TEST_F(SharedCache, KillingTheLeaseHolderAndThenValkeyFailsNoRequest) {
  TestDaemon& holder = AddReplica();
  TestDaemon& second = AddReplica();
  TestDaemon& third = AddReplica();
  // The holder's own client knows of the others, which are not up at those addresses yet.
  const std::string alias = folder_ / "later.sock";
  const FrozenWorker frozen(holder);
  const SourceSpec source = Text(kSaxpy);
  std::vector<std::future<v1::Result>> results;
  results.push_back(AskLater(holder.address() + ",unix:" + alias, For(source)));
  ASSERT_TRUE(Eventually([&] { return HasLease(); }));
  ASSERT_EQ(symlink(second.address().substr(std::strlen("unix:")).c_str(), alias.c_str()), 0);
  for (const TestDaemon* other : {&second, &third}) {
    results.push_back(AskLater(other->address(), For(source)));
  }
  ASSERT_TRUE(
      Eventually([&] { return Metric(second, kWaits) == 1 && Metric(third, kWaits) == 1; }));
  // Its one worker is free meanwhile.
  EXPECT_TRUE(Ask(second, NewKernel()).succeeded());

  holder.Kill();
  const std::string expected = Directly(source).cubin;
  for (std::future<v1::Result>& result : results) EXPECT_THAT(result.get(), HasCode(expected));
  EXPECT_EQ(second.stats().compiles() + third.stats().compiles(), 2);

  FrozenWorker also_frozen(second);
  const BuildSpec spec = NewKernel();
  std::future<v1::Result> running = AskLater(second.address(), spec);
  ASSERT_TRUE(Eventually([&] { return HasLease(); }));
  const double waits = Metric(third, kWaits);
  std::future<v1::Result> waiting = AskLater(third.address(), spec);
  EXPECT_TRUE(Eventually([&] { return Metric(third, kWaits) > waits; }));
  valkey_.Kill();
  EXPECT_TRUE(waiting.get().succeeded());
  also_frozen.Thaw();
  EXPECT_TRUE(running.get().succeeded());
  EXPECT_THAT(HttpGet(third, "/readyz"), HasSubstr("200 OK"));

  valkey_.Start();
  ExpectSharing(second, third);
}

TEST_F(SharedCache, ALeaseLastsAsLongAsItsJob) {
  TestDaemon& holder = AddReplica();
  TestDaemon& other = AddReplica();
  FrozenWorker frozen(holder);
  const BuildSpec spec = NewKernel();
  std::future<v1::Result> first = AskLater(holder.address(), spec);
  ASSERT_TRUE(Eventually([&] { return HasLease(); }));
  std::future<v1::Result> joined = AskLater(holder.address(), spec);
  std::future<v1::Result> elsewhere = AskLater(other.address(), spec);
  const std::string time_left = "return redis.call('PTTL', redis.call('KEYS', '*:lease:*')[1])";
  int64_t last = INT64_MAX;
  EXPECT_TRUE(Eventually([&] {
    const int64_t now = valkey_.Run({"EVAL", time_left, "0"}).number;
    return std::exchange(last, now) < now;
  }));
  EXPECT_TRUE(Eventually([&] { return Metric(other, kWaits) == 1; }));
  frozen.Thaw();
  EXPECT_EQ(first.get().origin(), v1::ORIGIN_COMPILED);
  EXPECT_NE(joined.get().origin(), v1::ORIGIN_COMPILED);
  EXPECT_EQ(elsewhere.get().origin(), v1::ORIGIN_SHARED_CACHE);
  EXPECT_EQ(Metric(holder, kWaits), 0);
  EXPECT_FALSE(HasLease());
}

TEST_F(SharedCache, AQueuedJobTakesWhatAnotherReplicaBuiltMeanwhile) {
  TestDaemon& busy = AddReplica();
  TestDaemon& idle = AddReplica();
  FrozenWorker frozen(busy);
  [[maybe_unused]] const std::future<v1::Result> ahead = AskLater(busy.address(), NewKernel());
  ASSERT_TRUE(Eventually([&] { return HasLease(); }));
  const BuildSpec spec = NewKernel();
  std::future<v1::Result> queued = AskLater(busy.address(), spec);
  EXPECT_TRUE(Eventually([&] { return busy.stats().queued_jobs() == 1; }));
  EXPECT_EQ(Ask(idle, spec).origin(), v1::ORIGIN_COMPILED);
  frozen.Thaw();
  EXPECT_EQ(queued.get().origin(), v1::ORIGIN_SHARED_CACHE);
}

TEST_F(SharedCache, ServesAResultOnlyForTheSameHeaders) {
  TestDaemon& one = AddReplica();
  TestDaemon& other = AddReplica();
  const SourceSpec source =
      File(folder_.Write("k.cu", "#include <cuda_fp16.h>\n#include \"v.h\"\n" + Storing("V")),
           ToolkitIncludes());
  SourceSpec plain = source;
  plain.options.clear();
  const auto expect = [&](TestDaemon& replica, const char* header, v1::Origin origin) {
    folder_.Write("v.h", header);
    const v1::Result result = Ask(replica, For(plain));
    EXPECT_THAT(result, HasCode(Directly(source).cubin)) << header;
    EXPECT_EQ(result.origin(), origin) << header;
    EXPECT_TRUE(result.may_change());
  };
  folder_.Write("w.h", "#define V 3\n");
  expect(one, "#define V 1\n", v1::ORIGIN_COMPILED);
  expect(other, "#define V 2\n", v1::ORIGIN_COMPILED);
  expect(other, "#include \"w.h\"\n", v1::ORIGIN_COMPILED);
  expect(other, "#define V 1\n", v1::ORIGIN_SHARED_CACHE);
  expect(one, "#include \"w.h\"\n", v1::ORIGIN_SHARED_CACHE);
  expect(one, "#define V 2\n", v1::ORIGIN_SHARED_CACHE);
  expect(one, "#define V 2\n", v1::ORIGIN_CACHE);
}

TEST_F(SharedCache, SharesLinksAndTheirFragmentsButNoErrorOrClock) {
  TestDaemon& one = AddReplica();
  TestDaemon& other = AddReplica();
  const auto with = [](const char* body) {
    return For(LinkSpec{{{.content = Text("__device__ int f();\n" + Storing("f()"))},
                         {.content = Text(absl::StrCat("__device__ int f() { return ", body, "; }"),
                                          {}, "f.cu")}}});
  };
  const v1::Result linked = Ask(one, with("1"));
  EXPECT_THAT(Ask(other, with("1")), HasCode(linked.output().data()));
  EXPECT_TRUE(Ask(other, with("2")).succeeded());
  EXPECT_EQ(other.stats().compiles(), 1);
  EXPECT_EQ(other.stats().links(), 1);

  for (const char* value : {"undefined", "__TIME__[7]"}) {
    for (const TestDaemon* replica : {&one, &other}) {
      EXPECT_EQ(Ask(*replica, For(Text(Storing(value)))).origin(), v1::ORIGIN_COMPILED) << value;
    }
  }
}

TEST_F(SharedCache, AReplicaWithAnotherSecretPlantsNothing) {
  TestDaemon& honest = AddReplica();
  secret_ = folder_.Write("same",
                          "\xef\xbb\xbf"
                          "a secret of the replicas\r\n");
  ExpectSharing(honest, AddReplica());
  secret_ = folder_.Write("guess", "not the secret of the replicas");
  const BuildSpec spec = NewKernel();
  Ask(AddReplica(), spec);
  EXPECT_EQ(Ask(honest, spec).origin(), v1::ORIGIN_COMPILED);
  EXPECT_GT(Metric(honest, "cubind_damaged_records_total{tier=\"shared\"}"), 0);
}

TEST_F(SharedCache, ALocalHitMakesNoCallToValkey) {
  TestDaemon& replica = AddReplica();
  folder_.Write("v.h", "#define V 1\n");
  const BuildSpec spec = For(File(folder_.Write("k.cu", "#include \"v.h\"\n" + Storing("V"))));
  Ask(replica, spec);
  valkey_.Run({"CONFIG", "RESETSTAT"});
  EXPECT_EQ(Ask(replica, spec).origin(), v1::ORIGIN_CACHE);
  EXPECT_THAT(valkey_.Run({"INFO", "commandstats"}).text, Not(HasSubstr("cmdstat_get")));
  Ask(replica, NewKernel());
  EXPECT_THAT(valkey_.Run({"INFO", "commandstats"}).text, HasSubstr("cmdstat_get"));
}

TEST_F(SharedCache, NoHitWaitsForTheLockThatWritersAndEvictionHold) {
  TestDaemon& replica = AddReplica();
  const BuildSpec local = NewKernel();
  const BuildSpec shared = NewKernel();
  Ask(replica, local);
  Ask(AddReplica(), shared);
  // A large source is stored as a file. With a pipe in its place, the writer keeps the lock.
  const SourceSpec large = Text("//" + std::string(size_t{2} << 20, 'x') + "\n" + kSaxpy);
  const std::string files = replica.cache_folder() + "/db/large";
  const std::string path = files + "/b" + large.text.digest().Hex();
  ASSERT_TRUE(MakePrivateFolder(files).ok());
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  std::future<v1::Result> writer = AskLater(replica.address(), For(large));
  {
    const UniqueFd pipe(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    unlink(path.c_str());
    EXPECT_EQ(Ask(replica, local).origin(), v1::ORIGIN_CACHE);
    EXPECT_EQ(Ask(replica, shared).origin(), v1::ORIGIN_SHARED_CACHE);
    EXPECT_EQ(replica.stats().entries(), 1);
    ASSERT_TRUE(ReadFile(PathOfDescriptor(pipe.get())).ok());
  }
  EXPECT_TRUE(writer.get().succeeded());
  EXPECT_TRUE(Eventually([&] { return replica.stats().entries() == 3; }));
  EXPECT_EQ(Ask(replica, shared).origin(), v1::ORIGIN_CACHE);
}

TEST_F(SharedCache, ReplicasGoOnAloneAndComeBack) {
  link_ = std::make_unique<SlowLink>(valkey_.port());
  valkey_.Kill();
  TestDaemon& one = AddReplica({}, link_->url());
  TestDaemon& other = AddReplica();
  const auto expect_alone = [&](const char* why) {
    EXPECT_TRUE(Ask(one, NewKernel()).succeeded());
    EXPECT_TRUE(Eventually([&] {
      return absl::StrContains(Execute(one.Client({"doctor"})).out, why);
    })) << one.process().err();
    EXPECT_EQ(Metric(one, kUp), 0);
  };
  expect_alone("cannot use the shared cache");
  valkey_.Start();
  ExpectSharing(one, other);

  valkey_.Signal(SIGSTOP);
  expect_alone("does not answer");
  valkey_.Signal(SIGCONT);
  ExpectSharing(one, other);

  link_->is_slow = true;
  expect_alone("too slowly");
  link_->is_slow = false;
  ExpectSharing(one, other);

  const BuildSpec before = NewKernel();
  Ask(other, before);
  valkey_.Run({"CONFIG", "SET", "maxmemory", "1"});
  EXPECT_TRUE(Ask(one, NewKernel()).succeeded());
  EXPECT_EQ(Ask(one, before).origin(), v1::ORIGIN_SHARED_CACHE);
  EXPECT_THAT(one.process().err(), HasSubstr("OOM"));
  valkey_.Run({"CONFIG", "SET", "maxmemory", "0"});
  ExpectSharing(one, other);
}

TEST_F(SharedCache, TakesAPasswordAndTlsAndShowsNeitherSecret) {
  Authority authority;
  const TestValkey guarded({"--requirepass", "hunter2@"}, &authority);
  const Authority::Issued own = authority.Issue();
  const auto add = [&](const std::string& login, const std::string& ca, Words flags = {}) {
    flags.insert(flags.end(), {"--shared-cache-ca", ca, "--shared-cache-cert", own.cert,
                               "--shared-cache-key", own.key});
    return &AddReplica(flags, absl::StrCat("rediss://", login, ":", guarded.port(), "/3"));
  };
  ExpectSharing(*add("default:hunter2%40@localhost", authority.cert()),
                *add("localhost", authority.cert(),
                     {"--shared-cache-password-file", folder_.Write("password", "hunter2@\r\n")}));
  const auto expect_refusal = [](TestDaemon* replica, const char* why) {
    EXPECT_THAT(replica->process().err(), HasSubstr(why));
    EXPECT_EQ(Metric(*replica, kUp), 0);
  };
  expect_refusal(add(":hunter2x@localhost", authority.cert()), "refused the user or password");
  expect_refusal(add(":hunter2@@localhost", Authority().cert()), "not trusted");
  expect_refusal(add(":hunter2@@127.0.0.1", authority.cert()), "mismatch");
  for (TestDaemon& replica : replicas_) {
    EXPECT_THAT(replica.process().err() + Execute(replica.Client({"doctor"})).out,
                AllOf(Not(HasSubstr("hunter2")), Not(HasSubstr("a secret of"))));
  }
}

TEST_F(SharedCache, ADaemonStartedOnDemandUsesIt) {
  const std::string source = folder_.Write("k.cu", kSaxpy);
  const Words words = {"compile", source, "--arch", "sm_90", "--json", "-o", folder_ / "out"};
  ASSERT_EQ(Execute(AddReplica().Client(words, folder_.path())).code, 0);
  const OwnDaemon own(
      {{"CUBIND_SHARED_CACHE", valkey_.url()}, {"CUBIND_SHARED_CACHE_SECRET_FILE", "secret"}});
  EXPECT_THAT(Execute(own.Client(words, folder_.path())).out, HasSubstr("\"shared_cache\""));
}

}  // namespace
}  // namespace cubind::test
