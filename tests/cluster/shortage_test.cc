// A server that runs out of descriptors.

#include <sys/resource.h>

#include "absl/strings/match.h"
#include "base/net/address.h"
#include "tests/cluster/peers.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

class DescriptorShortage : public ::testing::TestWithParam<std::string> {};

TEST_P(DescriptorShortage, ACrowdCostsNoJobAndTheServerAcceptsAgainAfterIt) {
  Authority authority;
  Words flags = {"--listen", GetParam() + "://127.0.0.1:0", "--http", "127.0.0.1:0"};
  if (GetParam() == "tls") {
    const Authority::Issued issued = authority.Issue();
    flags.insert(flags.end(), {"--tls-cert", issued.cert, "--tls-key", issued.key});
  }
  TestDaemon daemon(flags);
  const rlimit limit{128, 128};
  ASSERT_EQ(prlimit(daemon.id(), RLIMIT_NOFILE, &limit, nullptr), 0);
  const Settings settings{.server = daemon.network_address(), .server_ca = authority.cert()};
  Connection earlier(settings);
  ASSERT_TRUE(earlier.GetStats().ok());

  std::vector<UniqueFd> crowd(150);
  for (UniqueFd& client : crowd) client = ConnectTo(Address::Parse(settings.server)->port);
  ASSERT_TRUE(Eventually([&] { return absl::StrContains(HttpGet(daemon, "/healthz"), " 503 "); }));
  EXPECT_THAT(HttpGet(daemon, "/readyz"), AllOf(HasSubstr(" 503 "), HasSubstr("ulimit -n")));
  const SourceSpec source = Text("#include <cuda_fp16.h>\n" + Storing("sizeof(__half)"));
  EXPECT_TRUE(Build(earlier, For(source)).succeeded());
  EXPECT_EQ(Build(earlier, For(source)).origin(), v1::ORIGIN_CACHE);

  crowd.clear();
  EXPECT_TRUE(Eventually([&] { return Connection(settings).GetStats().ok(); }));
  EXPECT_TRUE(Eventually([&] { return absl::StrContains(HttpGet(daemon, "/healthz"), " 200 "); }));
}

INSTANTIATE_TEST_SUITE_P(, DescriptorShortage, ::testing::Values("tcp", "tls"),
                         [](const auto& info) { return info.param; });

TEST(Listening, OnANameTakesEachOfItsAddressesAndOnATakenPortFails) {
  const TestDaemon daemon({"--listen", "tcp://localhost:0"});
  const int port = Address::Parse(daemon.network_address())->port;
  EXPECT_TRUE(Connection({.server = absl::StrCat("127.0.0.1:", port)}).GetStats().ok());
  const TempFolder folder;
  const Finished second =
      Execute({{CubindProgram(), "serve", "--toolchain", Toolkit(), "--cache-dir", folder.path(),
                "--listen", absl::StrCat("127.0.0.1:", port)}});
  EXPECT_EQ(second.code, 3);
  EXPECT_THAT(second.err, HasSubstr("in use"));
}

}  // namespace
}  // namespace cubind::test
