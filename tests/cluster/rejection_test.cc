// The call Reject, behind `cubind run --verify`.

#include "absl/strings/escaping.h"
#include "tests/cluster/peers.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

using ::testing::ElementsAre;

// Asks for one deposit, which is `code` if this client has to make it.
absl::StatusOr<Found> Ask(const Settings& settings, const std::string& code) {
  DepositSpec spec;
  spec.request.set_tool("nvcc");
  spec.request.set_name("k.cu");
  spec.make = [&]() -> absl::StatusOr<Made> { return Made{.files = {{"code", Blob(code)}}}; };
  return Connection(settings).FindOrMake(spec);
}

// What is served. A miss stores nothing, and gives "".
std::string Served(const TestDaemon& daemon) {
  DepositSpec spec;
  spec.request.set_tool("nvcc");
  spec.make = []() -> absl::StatusOr<Made> { return absl::AbortedError(""); };
  const absl::StatusOr<Found> found = Connection(daemon.settings()).FindOrMake(spec);
  return found.ok() ? std::string(found->files.at("code").data()) : "";
}

absl::Status Reject(const Settings& settings, const std::string& receipt) {
  return Connection(settings).Reject({receipt});
}

std::string ShowOnlyEntry(const TestDaemon& daemon) {
  const v1::ListResponse list = Connection(daemon.settings()).List({}).value();
  EXPECT_EQ(list.entries_size(), 1);
  return Execute(daemon.Client({"show", absl::BytesToHexString(list.entries().at(0).key())})).out;
}

TEST(Rejection, AWrongDepositIsListedButNotServedUntilARightOneTakesItsPlace) {
  TestDaemon daemon;
  const std::string wrong = Ask(daemon.settings(), "wrong")->receipt;
  ASSERT_EQ(Served(daemon), "wrong");
  ASSERT_EQ(Reject(daemon.settings(), wrong), absl::OkStatus());
  EXPECT_EQ(Served(daemon), "");
  EXPECT_THAT(ShowOnlyEntry(daemon), HasSubstr("not served: --verify"));

  EXPECT_THAT(Ask(daemon.settings(), "wrong"),
              FailsWith(absl::StatusCode::kFailedPrecondition, "--verify found wrong"));
  EXPECT_EQ(Served(daemon), "");
  EXPECT_EQ(Ask(daemon.settings(), "right")->origin, v1::ORIGIN_COMPILED);
  EXPECT_THAT(Connection(daemon.settings()).Explain({})->misses(0).reasons(),
              ElementsAre(HasSubstr("--verify")));
  // As from a slower rank.
  ASSERT_EQ(Reject(daemon.settings(), wrong), absl::OkStatus());
  EXPECT_EQ(Served(daemon), "right");
  EXPECT_THAT(ShowOnlyEntry(daemon), Not(HasSubstr("not served")));
}

TEST(Rejection, ItOutlastsAPackAClearAndTheDaemon) {
  const TempFolder folder;
  const TestDaemon maker;
  ASSERT_TRUE(Ask(maker.settings(), "wrong").ok());
  ASSERT_EQ(Execute(maker.Client({"export", folder / "a.pack"})).code, 0);
  TestDaemon daemon({"--packs", folder / "a.pack"});
  ASSERT_EQ(Reject(daemon.settings(), Ask(daemon.settings(), "")->receipt), absl::OkStatus());
  ASSERT_TRUE(Connection(daemon.settings()).Clear().ok());
  daemon.Kill();
  daemon.Start();
  EXPECT_EQ(Served(daemon), "");
  EXPECT_THAT(ShowOnlyEntry(daemon), HasSubstr("not served: --verify"));
  const Finished exported = Execute(daemon.Client({"export", "--with-sources", folder / "b.pack"}));
  EXPECT_THAT(exported.out, HasSubstr("exported: 0")) << exported;
  ASSERT_EQ(Execute(daemon.Client({"import", folder / "a.pack"})).code, 0);
  EXPECT_EQ(Served(daemon), "");

  ASSERT_TRUE(Connection(maker.settings()).Clear().ok());
  ASSERT_TRUE(Ask(maker.settings(), "right").ok());
  ASSERT_EQ(Execute(maker.Client({"export", folder / "b.pack"})).code, 0);
  ASSERT_EQ(Execute(daemon.Client({"import", folder / "b.pack"})).code, 0);
  EXPECT_EQ(Served(daemon), "right");
}

void ExpectHostsToShareRejections(const std::string& url) {
  const Words flags = {"--shared-cache", url, "--http", "127.0.0.1:0"};
  TestDaemon one(flags);
  TestDaemon other(flags);
  ASSERT_TRUE(Eventually([&] {
    return Metric(one, "cubind_shared_cache_up") + Metric(other, "cubind_shared_cache_up") == 2;
  }));
  ASSERT_EQ(Reject(one.settings(), Ask(one.settings(), "wrong")->receipt), absl::OkStatus());
  EXPECT_EQ(Served(other), "");
  EXPECT_FALSE(Ask(other.settings(), "wrong").ok());
  EXPECT_EQ(Served(one), "");
  ASSERT_TRUE(Ask(other.settings(), "right").ok());
  EXPECT_EQ(Served(one), "right");
}

TEST(Rejection, OtherHostsHearOfItThroughAFolder) {
  const TempFolder folder;
  ExpectHostsToShareRejections("file://" + folder.path());
}

TEST(Rejection, OtherHostsHearOfItThroughValkey) {
  const TestValkey valkey;
  ExpectHostsToShareRejections(valkey.url());
}

TEST(Rejection, AWorkerThatGivesTheSameBytesAgainIsNotBelieved) {
  const TestDaemon daemon;
  Connection connection(daemon.settings());
  LinkSpec link;
  link.fragments.push_back({.content = Text(kSaxpy)});
  for (const BuildSpec& spec : {For(Text(kSaxpy)), For(link)}) {
    ASSERT_EQ(connection.Reject({Build(connection, spec).receipt()}), absl::OkStatus());
    EXPECT_THAT(connection.Build(spec), FailsWith(absl::StatusCode::kDataLoss, "--verify"));
  }
}

TEST(Rejection, AServerTakesItOnlyFromDepositorsAndAdministrators) {
  const TempFolder folder;
  const TestDaemon daemon({"--listen", "tcp://127.0.0.1:0", "--token-file",
                           folder.Write("clients", "reader\n"), "--admin-token-file",
                           folder.Write("admins", "admin\n"), "--deposit-token-file",
                           folder.Write("depositors", "writer\n")});
  const auto as = [&](const char* token) {
    return Settings{.server = daemon.network_address(), .token = token};
  };
  for (const char* token : {"writer", "admin"}) {
    const std::string receipt = Ask(as("writer"), token)->receipt;
    EXPECT_TRUE(absl::IsPermissionDenied(Reject(as("reader"), receipt)));
    EXPECT_EQ(Served(daemon), token);
    EXPECT_EQ(Reject(as(token), receipt), absl::OkStatus());
    EXPECT_EQ(Served(daemon), "");
  }
  EXPECT_TRUE(absl::IsInvalidArgument(Reject(as("writer"), "short")));
}

}  // namespace
}  // namespace cubind::test
