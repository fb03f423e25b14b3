// Deposits of key version 1.

#include "cache/folder/folder_store.h"
#include "cache/keys.h"
#include "cache/local/local_store.h"
#include "cache/tier.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

// Stores a deposit as that version did, and returns its key.
std::string StoreOld(Tier& tier) {
  records::Recipe recipe;
  recipe.mutable_task()->add_options("-O3");
  recipe.mutable_task()->mutable_deposited()->set_tool("ptxas");
  recipe.mutable_task()->mutable_deposited()->set_name("k.ptx");
  Hasher hasher;
  hasher.Field("deposit of", "ptxas").Field("salt", "").Field("input", "").Field("term", "-O3");
  const Digest task_key = hasher.Finish();
  const Digest key = ResultKey(task_key, ManifestDigest({}), ManifestDigest({}));
  const Blob code("old");
  records::Entry entry;
  entry.add_outputs()->set_name("code");
  entry.mutable_outputs(0)->set_digest(code.digest().bytes());
  EXPECT_TRUE(tier.PutResult(task_key, key, recipe, {code}, entry));
  tier.AddToList(Hasher().Field("deposit history", "ptxas").Field("name", "k.ptx").Finish(),
                 entry.recipe(), 1);
  return key.Hex();
}

void ExpectKeptButNotServed(const TestDaemon& daemon, const std::string& key) {
  EXPECT_THAT(Execute(daemon.Client({"list"})).out, HasSubstr("k.ptx"));
  EXPECT_THAT(Execute(daemon.Client({"show", key})).out,
              AllOf(HasSubstr("not served"), HasSubstr("own ptxas"), Not(HasSubstr("warm"))));
  EXPECT_THAT(Execute(daemon.Client({"export", "--with-sources", "/dev/null"})).err,
              AllOf(HasSubstr("exported: 0"), HasSubstr("left out: 1")));

  DepositSpec spec;
  spec.request.set_tool("ptxas");
  spec.request.set_name("k.ptx");
  spec.request.add_terms("-O3");
  spec.make = []() -> absl::StatusOr<Made> { return Made{.files = {{"code", Blob("new")}}}; };
  Connection connection(daemon.settings());
  EXPECT_EQ(connection.FindOrMake(spec)->origin, v1::ORIGIN_COMPILED);
  EXPECT_EQ(connection.FindOrMake(spec)->files.at("code").data(), "new");
  EXPECT_EQ(connection.List({})->entries_size(), 2);
}

TEST(OldDeposits, AreKeptButNotServedInACacheFolder) {
  const TempFolder folder;
  std::string key;
  {
    const auto store = LocalStore::Open(folder.path(), 1 << 30).value();
    Tier tier(*store);
    key = StoreOld(tier);
  }
  for (const char* flag : {"--packs", "--cache-dir"}) {
    const TestDaemon daemon({flag, folder.path()});
    ExpectKeptButNotServed(daemon, key);
    EXPECT_THAT(Execute(daemon.Client({"explain"})).out, HasSubstr("an earlier cubind stored it"));
  }
}

TEST(OldDeposits, AreKeptButNotServedInASharedFolder) {
  const TempFolder folder;
  MountGuard guard(folder.path());
  FolderStore store({folder.path(), {}}, 1 << 30, guard);
  Tier tier(store, Seal::Signature(""), {});
  const std::string key = StoreOld(tier);
  ExpectKeptButNotServed(TestDaemon({"--shared-cache", "file://" + folder.path()}), key);
}

}  // namespace
}  // namespace cubind::test
