#include <future>

#include "absl/synchronization/notification.h"
#include "tests/cluster/peers.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

using ::testing::ElementsAre;

// Work whose result is `code`, and which read one header with the text `header`.
DepositSpec Work(const std::string& code, const std::string& header = "1") {
  DepositSpec spec;
  spec.request.set_tool("nvcc");
  spec.request.set_name("k.cu");
  spec.request.set_target("sm_90");
  spec.request.add_terms("--std=c++17");
  const FileState state{FileKind::kRegular, 1, Digest::Of(header)};
  spec.look = [state](const std::string&, bool) { return state; };
  spec.make = [=]() -> absl::StatusOr<Made> {
    Made made{.files = {{"code", Blob(code)}, {"log", Blob()}}, .seconds = 2};
    v1::Observation& file = made.manifest.emplace_back();
    file.set_path("a.h");
    file.set_kind(v1::FILE_KIND_REGULAR);
    file.set_digest(Digest::Of(header).bytes());
    return made;
  };
  return spec;
}

absl::StatusOr<Found> Ask(const Settings& settings, const DepositSpec& spec) {
  return Connection(settings).FindOrMake(spec);
}

// A client that is asked to do the work, and then holds on until it is told how that ends.
class Holder {
 public:
  Holder(const Settings& settings, DepositSpec spec) {
    spec.make = [this, make = spec.make]() -> absl::StatusOr<Made> {
      started_.Notify();
      released_.WaitForNotification();
      return ending_.ok() ? make() : ending_;
    };
    call_ = std::async(std::launch::async, Ask, settings, spec);
    started_.WaitForNotification();
  }

  void End(absl::Status ending) {
    ending_ = std::move(ending);
    released_.Notify();
    call_.wait();
  }

 private:
  absl::Notification started_;
  absl::Notification released_;
  absl::Status ending_;
  std::future<absl::StatusOr<Found>> call_;
};

// Returns once the daemon has both the look-up and the build.
std::future<absl::StatusOr<Found>> Waiter(const TestDaemon& daemon, const Settings& settings,
                                          const DepositSpec& spec) {
  const uint64_t before = daemon.stats().round_trips();
  auto call = std::async(std::launch::async, Ask, settings, spec);
  EXPECT_TRUE(Eventually([&] { return daemon.stats().round_trips() >= before + 2; }));
  return call;
}

MATCHER_P2(Gives, code, origin, absl::StrCat("gives ", code, " from ", v1::Origin_Name(origin))) {
  *result_listener << arg.status();
  return arg.ok() && arg->origin == origin && arg->files.size() == 2 &&
         arg->files.at("code").data() == code && arg->files.at("log").size() == 0;
}
MATCHER(IsMadeHere, "") { return arg.ok() && arg->origin == v1::ORIGIN_COMPILED; }

TEST(Deposits, AreServedWhileTheirManifestHolds) {
  const TestDaemon daemon;
  EXPECT_THAT(Ask(daemon.settings(), Work("one", "1")), IsMadeHere());
  EXPECT_THAT(Ask(daemon.settings(), Work("two", "2")), IsMadeHere());
  EXPECT_THAT(Ask(daemon.settings(), Work("unused", "1")), Gives("one", v1::ORIGIN_CACHE));
  EXPECT_THAT(Ask(daemon.settings(), Work("unused", "2")), Gives("two", v1::ORIGIN_CACHE));
  const v1::Stats stats = daemon.stats();
  EXPECT_EQ(stats.deposits(), 2);
  EXPECT_EQ(stats.hits(), 2);
  EXPECT_EQ(stats.compiles(), 0);
  EXPECT_EQ(stats.seconds_saved(), 4);
}

TEST(Deposits, AreExplainedAndNotWarmed) {
  const TestDaemon daemon;
  ASSERT_THAT(Ask(daemon.settings(), Work("one", "1")), IsMadeHere());
  ASSERT_THAT(Ask(daemon.settings(), Work("two", "2")), IsMadeHere());
  EXPECT_THAT(Connection(daemon.settings()).Explain({})->misses(0).reasons(),
              ElementsAre("a.h changed"));
  const Finished warm = Execute(daemon.Client({"warm"}));
  EXPECT_EQ(warm.code, 0);
  EXPECT_THAT(warm.err, HasSubstr("k.cu for sm_90: it is a deposit, which only a client's nvcc"));
}

TEST(Deposits, OthersWaitForTheFirstClientWhichHoldsNoWorker) {
  const TestDaemon daemon({"--workers", "1"});
  Holder first(daemon.settings(), Work("first"));
  auto alike = Waiter(daemon, daemon.settings(), Work("second"));
  auto unlike = Waiter(daemon, daemon.settings(), Work("third", "another header"));
  Connection connection(daemon.settings());
  EXPECT_TRUE(Build(connection, For(Text(kSaxpy))).succeeded());
  first.End(absl::OkStatus());
  EXPECT_EQ(alike.get()->files.at("code").data(), "first");
  EXPECT_THAT(unlike.get(), IsMadeHere());
  EXPECT_EQ(daemon.stats().deposits(), 2);
}

TEST(Deposits, TheNextClientGoesOnWhenTheFirstLeaves) {
  const TestDaemon daemon;
  Holder first(daemon.settings(), Work("first"));
  auto second = Waiter(daemon, daemon.settings(), Work("second"));
  first.End(absl::CancelledError(""));
  EXPECT_THAT(second.get(), IsMadeHere());
  EXPECT_THAT(Ask(daemon.settings(), Work("third")), Gives("second", v1::ORIGIN_CACHE));
}

TEST(Deposits, AWaiterGoesOnByItselfAfterTheTimeForOneJob) {
  const TempFolder folder;
  const Words flags = {"--job-timeout", "2s", "--shared-cache", folder.path()};
  const TestDaemon daemon(flags);
  const TestDaemon replica(flags);
  Holder first(daemon.settings(), Work("first"));
  auto here = std::async(std::launch::async, Ask, daemon.settings(), Work("second", "2"));
  EXPECT_THAT(Ask(replica.settings(), Work("third", "3")), IsMadeHere());
  EXPECT_THAT(here.get(), IsMadeHere());
  first.End(absl::CancelledError(""));
  EXPECT_THAT(Ask(daemon.settings(), Work("unused", "2")), Gives("second", v1::ORIGIN_CACHE));
}

TEST(Deposits, FailedWorkIsNotStored) {
  const TestDaemon daemon;
  Holder(daemon.settings(), Work("first")).End(absl::InternalError(""));
  EXPECT_EQ(daemon.stats().deposits(), 0);
  EXPECT_THAT(Ask(daemon.settings(), Work("second")), IsMadeHere());
}

TEST(Deposits, AServerTakesThemOnlyWithADepositToken) {
  const TempFolder folder;
  const TestDaemon daemon({"--listen", "tcp://127.0.0.1:0", "--token-file",
                           folder.Write("clients", "reader\n"), "--admin-token-file",
                           folder.Write("admins", "admin\n"), "--deposit-token-file",
                           folder.Write("depositors", "writer\n")});
  const auto as = [&](const char* token) {
    return Settings{.server = daemon.network_address(), .token = token};
  };
  for (const char* token : {"reader", "admin"}) {
    EXPECT_THAT(Ask(as(token), Work("planted")),
                FailsWith(absl::StatusCode::kFailedPrecondition, "--deposit-token-file"));
  }
  EXPECT_EQ(daemon.stats().entries(), 0);
  Holder writer(as("writer"), Work("trusted"));
  auto reader = Waiter(daemon, as("reader"), Work("planted"));
  writer.End(absl::OkStatus());
  EXPECT_EQ(reader.get()->files.at("code").data(), "trusted");
  EXPECT_THAT(Ask(as("reader"), Work("planted")), Gives("trusted", v1::ORIGIN_CACHE));
  EXPECT_TRUE(absl::IsPermissionDenied(Connection(as("writer")).Clear().status()));
}

TEST(Deposits, AnOpenServerTakesNone) {
  const TestDaemon daemon({"--listen", "tcp://127.0.0.1:0"});
  EXPECT_THAT(Ask({.server = daemon.network_address()}, Work("planted")),
              FailsWith(absl::StatusCode::kFailedPrecondition, "--deposit-token-file"));
}

TEST(Deposits, BadOnesAreRefused) {
  const TestDaemon daemon({"--max-file-size", "1KiB"});
  DepositSpec spec = Work("code");
  spec.request.set_tool("Two Words");
  EXPECT_THAT(Ask(daemon.settings(), spec), FailsWith(absl::StatusCode::kInvalidArgument, "tool"));
  spec = Work("code");
  spec.request.set_target("sm_90\nforged log line");
  EXPECT_THAT(Ask(daemon.settings(), spec),
              FailsWith(absl::StatusCode::kInvalidArgument, "target"));
  EXPECT_THAT(Ask(daemon.settings(), Work(std::string(2000, 'x'))),
              FailsWith(absl::StatusCode::kFailedPrecondition, "--max-file-size"));
  EXPECT_EQ(daemon.stats().entries(), 0);
}

TEST(Deposits, ReplicasWaitForEachOtherAndShareThem) {
  const TestValkey valkey;
  const TempFolder folder;
  const Words flags = {"--shared-cache",
                       valkey.url(),
                       "--shared-cache-secret-file",
                       folder.Write("secret", "a secret of the replicas\n"),
                       "--http",
                       "127.0.0.1:0"};
  TestDaemon one(flags);
  TestDaemon other(flags);
  ASSERT_TRUE(Eventually([&] {
    return Metric(one, "cubind_shared_cache_up") + Metric(other, "cubind_shared_cache_up") == 2;
  }));
  Holder first(one.settings(), Work("first"));
  auto second = std::async(std::launch::async, Ask, other.settings(), Work("second"));
  EXPECT_TRUE(Eventually([&] { return Metric(other, "cubind_shared_cache_waits_total") == 1; }));
  first.End(absl::OkStatus());
  EXPECT_THAT(second.get(), Gives("first", v1::ORIGIN_SHARED_CACHE));
  EXPECT_EQ(Metric(one, R"(cubind_jobs_total{kind="deposit"})"), 1);
}

}  // namespace
}  // namespace cubind::test
