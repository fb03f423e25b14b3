#include <gmock/gmock.h>

#include "cache/tier.h"
#include "cache/valkey/valkey_store.h"
#include "tests/cache/store_suite.h"
#include "tests/cluster/peers.h"

namespace cubind::test {

struct ValkeyFixture {
  Store& store() { return valkey_store; }

  TestValkey server;
  ValkeyClient client{{ValkeyUrl::Parse(server.url()).value()}};
  ValkeyStore valkey_store{client};
};

INSTANTIATE_TYPED_TEST_SUITE_P(Valkey, StoreSuite, ValkeyFixture);

namespace {

TEST(ValkeyUrl, TakesTheUsualSpellings) {
  const auto parts = [](const char* text) {
    const ValkeyUrl url = ValkeyUrl::Parse(text).value();
    return url.user + "|" + url.password + "|" + url.ToString();
  };
  EXPECT_EQ(parts("redis://cache"), "||redis://cache:6379");
  EXPECT_EQ(parts(" valkeys://me:a%40b%@[::1]:7/2\r"), "me|a@b%|rediss://[::1]:7/2");
  EXPECT_EQ(parts("redis://:p@s/s:w@10.0.0.1:1/"), "|p@s/s:w|redis://10.0.0.1:1");
  EXPECT_EQ(parts("rediss://word@[::1]"), "|word|rediss://[::1]:6379");
}

TEST(ValkeyUrl, NeverQuotesAWrongOne) {
  for (const char* text : {"hunter2", "http://:hunter2@h", "redis://:hunter2@", "redis://h:hunter2",
                           "redis://h/hunter2", "redis://h?password=hunter2", "redis://h:0"}) {
    const absl::Status status = ValkeyUrl::Parse(text).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << text;
    EXPECT_THAT(status.ToString(), ::testing::Not(::testing::HasSubstr("hunter2")));
  }
}

TEST(ValkeyClient, ReplacesAConnectionThatTheServerClosed) {
  ValkeyFixture valkey;
  ASSERT_GE(valkey.server.Run({"CLIENT", "KILL", "TYPE", "normal"}).number, 1);
  EXPECT_EQ(valkey.client.Run({{"ECHO", "again"}}).value()[0].text, "again");
  EXPECT_EQ(valkey.client.failures(), 0);
}

class SharedResultsTest : public ::testing::Test {
 protected:
  void Put(Tier& results, const Digest& key) const {
    records::Entry entry;
    entry.add_outputs()->set_digest(code_.digest().bytes());
    records::Recipe recipe;
    recipe.mutable_client_files()->add_files()->set_path("a.h");
    ASSERT_TRUE(results.PutResult(task_, key, recipe, {code_}, entry));
  }

  static std::optional<Blob> GetCode(Tier& results, const Digest& key) {
    const std::optional<records::Entry> entry = results.GetEntry(key);
    return entry ? results.GetBlob(entry->outputs(0).digest()) : std::nullopt;
  }

  ValkeyFixture valkey_;
  Tier results_{valkey_.store(), Seal::Signature("secret"), {}};
  const Blob code_{std::string(1 << 20, 'c') + "ode"};
  const Digest task_ = Digest::Of("task");
  const Digest key_ = Digest::Of("result");
};

TEST_F(SharedResultsTest, KeepsAResultInSmallPiecesThatExpire) {
  Put(results_, key_);
  EXPECT_TRUE(GetCode(results_, key_).value().data() == code_.data());
  EXPECT_EQ(results_.GetShapes(task_).size(), 1);
  EXPECT_GT(valkey_.server.ForEachKey(
                "*", "assert(redis.call('TTL', key) > 0 and redis.call('STRLEN', key) < 600000)"),
            5);
}

TEST_F(SharedResultsTest, TakesNothingThatWasWrittenWithoutTheSecret) {
  for (const char* other : {"", "guess"}) {
    Tier forger(valkey_.store(), Seal::Signature(other), {});
    Put(forger, key_);
    ASSERT_TRUE(GetCode(forger, key_));
    EXPECT_FALSE(GetCode(results_, key_));
    EXPECT_TRUE(results_.GetShapes(task_).empty());
  }
  EXPECT_EQ(results_.damaged_records(), 4);
}

TEST_F(SharedResultsTest, TakesNoRecordThatWasMovedToAnotherKey) {
  Put(results_, key_);
  const Digest other = Digest::Of("other");
  valkey_.server.Run({"COPY", ValkeyKey("e", key_), ValkeyKey("e", other)});
  valkey_.server.Run({"COPY", ValkeyKey("l", task_), ValkeyKey("l", other)});
  EXPECT_FALSE(GetCode(results_, other));
  EXPECT_TRUE(results_.GetShapes(other).empty());
  EXPECT_EQ(results_.damaged_records(), 2);
}

TEST_F(SharedResultsTest, TakesNoDamagedRecordAndIsMendedByTheNextPut) {
  for (const char* pattern : {"cubind:1:e:*", "cubind:1:b:*"}) {
    for (const char* damage :
         {"redis.call('SETRANGE', key, 3, 'xyz')", "redis.call('APPEND', key, 'x')",
          "redis.call('SET', key, '.')", "redis.call('SETRANGE', key, 3000000, 'x')",
          "redis.call('DEL', key) redis.call('LPUSH', key, 'x')"}) {
      Put(results_, key_);
      ASSERT_TRUE(GetCode(results_, key_));
      ASSERT_GT(valkey_.server.ForEachKey(pattern, damage), 0);
      const uint64_t rejected = results_.damaged_records();
      EXPECT_FALSE(GetCode(results_, key_)) << pattern << " " << damage;
      EXPECT_EQ(results_.damaged_records(), rejected + 1);
    }
  }
  EXPECT_TRUE(valkey_.client.health().ok());
}

}  // namespace
}  // namespace cubind::test
