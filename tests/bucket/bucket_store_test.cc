#include <gmock/gmock.h>

#include <csignal>
#include <future>

#include "absl/strings/str_split.h"
#include "cache/bucket/courier/endpoint.h"
#include "cache/bucket/shared_bucket.h"
#include "cache/bucket/wait_credit.h"
#include "tests/cache/store_suite.h"
#include "tests/support/process.h"

namespace cubind::test {
namespace {

// MinIO, with an empty bucket.
class BucketFixture {
 public:
  BucketFixture() {
    const auto is_ready = [&] { return server_.out().ends_with("\n") || !server_.IsRunning(); };
    if (!Eventually(is_ready) || !server_.IsRunning()) throw std::runtime_error(server_.err());
    for (const auto variable : absl::StrSplit(server_.out(), absl::ByAnyChar(" \n"))) {
      setting_.add_bucket_variables(std::string(variable));
    }
    shared_ = Open();
  }
  ~BucketFixture() {
    shared_ = {};
    server_.Signal(SIGTERM);
    server_.Wait();
  }

  SharedStore Open() { return OpenBucketUrl("s3://kernels/a", setting_, Seal::Checksum()).value(); }
  Store& store() { return *shared_.store; }

 private:
  Process server_{{{CUBIND_PYTHON, "-B", CUBIND_SERVERS, CUBIND_MINIO}}};
  v1::Layers setting_;
  SharedStore shared_;
};

INSTANTIATE_TYPED_TEST_SUITE_P(Bucket, StoreSuite, BucketFixture);

TEST(BucketLeases, OneOfEightHostsGetsALeaseAlsoAfterItsRelease) {
  BucketFixture bucket;
  std::vector<SharedStore> hosts;
  while (hosts.size() < 8) hosts.push_back(bucket.Open());
  for (int round = 0; round < 3; ++round) {
    std::vector<std::future<std::unique_ptr<Leases::Lease>>> asked;
    asked.reserve(hosts.size());
    for (const SharedStore& host : hosts) {
      asked.push_back(std::async(std::launch::async, [&] {
        return std::make_unique<Leases::Lease>(*host.leases, Leases::Sighting());
      }));
    }
    std::vector<std::unique_ptr<Leases::Lease>> leases;
    leases.reserve(asked.size());
    for (auto& lease : asked) leases.push_back(lease.get());
    EXPECT_EQ(std::ranges::count(leases, false, &Leases::Lease::is_refused), 1);
  }
}

TEST(WaitCredit, IsSpentBySlowCallsInARowButNotByThoseAtOnceOrAmongManyFastOnes) {
  const auto second = [](int number) { return absl::FromUnixSeconds(number); };
  WaitCredit credit;
  for (int call = 0; call < 50; ++call) credit.Charge(second(0), second(1));
  for (int slow = 1; slow < 50; ++slow) {
    for (int fast = 0; fast < 200; ++fast) credit.Earn();
    credit.Charge(second(slow), second(slow + 1));
  }
  EXPECT_EQ(credit.patience(), absl::Seconds(2));
  credit.Charge(second(60), second(61));
  EXPECT_EQ(credit.patience(), absl::Seconds(1));
  credit.Charge(second(61), second(62));
  EXPECT_TRUE(credit.is_spent());
}

TEST(BucketPlace, IsWhereAwsHasItUnlessAnotherIsNamed) {
  using courier::Endpoint;
  const auto url = [](const courier::BucketPlace& place) {
    const Endpoint found = place.Locate();
    return (found.has_tls ? "https://" : "http://") + found.Authority() + found.path;
  };
  EXPECT_EQ(url({"ml", "eu-west-1"}), "https://ml.s3.eu-west-1.amazonaws.com");
  EXPECT_EQ(url({"m.l", "cn-north-1"}), "https://s3.cn-north-1.amazonaws.com.cn/m.l");
  EXPECT_EQ(url({.bucket = "ml", .region = "r", .uses_fips = true, .uses_dual_stack = true}),
            "https://ml.s3-fips.dualstack.r.amazonaws.com");
  EXPECT_EQ(url({"ml", "r", Endpoint::Parse("HTTP://[::1]:9000/s3/")}), "http://[::1]:9000/s3/ml");
  EXPECT_EQ(url({"ml", "r", Endpoint::Parse("https://store:443"), "virtual"}), "https://ml.store");
  for (const char* wrong : {"store:9000", "ftp://a", "http://", "http://a:70000", "http://a/?b"}) {
    EXPECT_FALSE(Endpoint::Parse(wrong)) << wrong;
  }
}

}  // namespace
}  // namespace cubind::test
