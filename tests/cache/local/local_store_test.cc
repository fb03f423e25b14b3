#include "cache/local/local_store.h"

#include <filesystem>
#include <random>

#include "cache/tier.h"
#include "tests/cache/store_suite.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

constexpr uint64_t kMiB = 1 << 20;

struct LocalFixture {
  Store& store() { return *local; }
  TempFolder folder;
  std::unique_ptr<LocalStore> local = LocalStore::Open(folder.path(), 64 * kMiB).value();
};

INSTANTIATE_TYPED_TEST_SUITE_P(Local, StoreSuite, LocalFixture);

uint64_t BytesOnDisk(const std::string& folder) {
  uint64_t bytes = 0;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder, ignored)) {
    struct stat info {};
    if (stat(entry.path().c_str(), &info) == 0) bytes += info.st_blocks * 512;
  }
  return bytes;
}

Digest KeyOf(uint64_t number) { return Digest::Of(absl::StrCat(number)); }

TEST(LocalStore, FilledTenTimesOverItKeepsItsSizeAndWhatIsInUse) {
  const uint64_t limit = Times(32, 256) * kMiB;
  const TempFolder folder;
  const auto store = LocalStore::Open(folder.path(), limit).value();
  std::mt19937_64 random(1);
  std::string value(256 << 10, '\0');
  for (char& byte : value) byte = static_cast<char>(random());

  constexpr uint64_t kInUse = 20;
  uint64_t count = 0;
  uint64_t peak = 0;
  for (uint64_t written = 0; written < 10 * limit; ++count) {
    const absl::string_view part = absl::string_view(value).substr(random() % value.size());
    ASSERT_TRUE(store->Put({{Table::kEntries, KeyOf(count), part}}).ok());
    written += part.size();
    if (count >= kInUse) {
      ASSERT_TRUE(store->Get(Table::kEntries, KeyOf(count % kInUse)).ok()) << count;
    }
    if (count % 5 == 0) peak = std::max(peak, BytesOnDisk(folder.path()));
  }
  EXPECT_FALSE(store->Has(Table::kEntries, KeyOf(kInUse)));
  EXPECT_TRUE(store->Has(Table::kEntries, KeyOf(count - 1)));
  EXPECT_LE(store->totals().bytes, limit);
  EXPECT_EQ(store->totals().entries + store->totals().evicted_entries, count);
  const uint64_t at_end = BytesOnDisk(folder.path());
  std::cout << "On the disk, in limits: " << 1.0 * at_end / limit << " at the end, "
            << 1.0 * peak / limit << " at most\n";
  EXPECT_LE(std::max(peak, at_end), limit * 3 / 2);
}

TEST(LocalStore, TheOrderOfUseSurvivesARestartWithASmallerLimit) {
  const TempFolder folder;
  auto store = LocalStore::Open(folder.path(), 8 * kMiB).value();
  for (uint64_t i = 0; i < 4; ++i) {
    ASSERT_TRUE(store->Put({{Table::kEntries, KeyOf(i), std::string(kMiB / 2, 'x')}}).ok());
  }
  ASSERT_TRUE(store->Get(Table::kEntries, KeyOf(0)).ok());
  store.reset();
  store = LocalStore::Open(folder.path(), kMiB + kMiB / 4).value();
  using ::testing::_;
  using ::testing::FieldsAre;
  EXPECT_THAT(
      store->ListEntries().value(),
      ::testing::UnorderedElementsAre(FieldsAre(KeyOf(0), 1, _), FieldsAre(KeyOf(3), 0, _)));
}

TEST(LocalStore, ForgetsWhatIsErased) {
  LocalFixture fixture;
  ASSERT_TRUE(fixture.local->Put({{Table::kEntries, KeyOf(1), "value"}}).ok());
  fixture.local->Erase(Table::kEntries, KeyOf(1));
  EXPECT_TRUE(absl::IsNotFound(fixture.local->Get(Table::kEntries, KeyOf(1)).status()));
  EXPECT_EQ(fixture.local->totals().bytes, 0U);
}

TEST(LocalStore, LargeValuesAreEvictedLikeOthersAndLeaveNoFileBehind) {
  const TempFolder folder;
  auto store = LocalStore::Open(folder.path(), 16 * kMiB).value();
  for (uint64_t i = 0; i < 30; ++i) {
    ASSERT_TRUE(store->Put({{Table::kBlobs, KeyOf(i), std::string(3 * kMiB, 'a' + i)}}).ok());
    ASSERT_TRUE(store->Get(Table::kBlobs, KeyOf(0)).ok());
    EXPECT_LE(BytesOnDisk(folder.path()), 17 * kMiB);
  }
  store.reset();
  const Words orphans = {folder.Write("db/large/b" + KeyOf(100).Hex(), "its usage was lost"),
                         folder.Write("db/large/.cubind-1.tmp", "half written")};
  store = LocalStore::Open(folder.path(), 16 * kMiB).value();
  for (const std::string& orphan : orphans) EXPECT_FALSE(std::filesystem::exists(orphan));
  EXPECT_TRUE(store->Get(Table::kBlobs, KeyOf(0)).value() == std::string(3 * kMiB, 'a'));

  ASSERT_TRUE(store->Put({{Table::kBlobs, KeyOf(0), "small"}}).ok());
  ASSERT_TRUE(store->Clear().ok());
  EXPECT_TRUE(std::filesystem::is_empty(folder / "db/large"));
}

TEST(LocalStore, ANewerFormatIsRefusedAndLeftAlone) {
  const TempFolder folder;
  folder.Write("format", "cubind cache format 2\n");
  EXPECT_THAT(LocalStore::Open(folder.path(), kMiB),
              FailsWith(absl::StatusCode::kFailedPrecondition, "upgrade cubind"));
  EXPECT_EQ(Contents(folder / "format"), "cubind cache format 2\n");
  EXPECT_FALSE(std::filesystem::exists(folder / "db"));
}

TEST(LocalStore, ACorruptDatabaseIsMovedAsideNotDeleted) {
  LocalFixture fixture;
  fixture.local.reset();
  fixture.folder.Write("db/CURRENT", "nonsense");
  const auto store = LocalStore::Open(fixture.folder.path(), kMiB).value();
  EXPECT_TRUE(store->Put({{Table::kBlobs, KeyOf(1), "value"}}).ok());
  int kept = 0;
  for (const auto& entry : std::filesystem::directory_iterator(fixture.folder.path())) {
    if (entry.path().filename().string().starts_with("db.damaged")) {
      kept += Contents(entry.path() / "CURRENT") == "nonsense" ? 1 : 0;
    }
  }
  EXPECT_EQ(kept, 1);
}

TEST(Tier, ARecordWithOtherBytesOrInAnotherPlaceIsACountedMiss) {
  LocalFixture fixture;
  Tier cache(*fixture.local);
  const Blob code("code");
  records::Entry entry;
  entry.set_log("log");
  cache.PutResult(KeyOf(1), KeyOf(2), {}, {code}, entry);
  ASSERT_EQ(cache.GetEntry(KeyOf(2))->log(), "log");
  ASSERT_EQ(cache.GetBlob(code.digest())->data(), "code");

  const std::string sealed = fixture.store().Get(Table::kEntries, KeyOf(2)).value();
  const std::string altered = sealed.substr(0, sealed.size() - 1) + char(sealed.back() ^ 1);
  ASSERT_TRUE(fixture.store()
                  .Put({{Table::kEntries, KeyOf(3), sealed},
                        {Table::kEntries, KeyOf(2), altered},
                        {Table::kBlobs, code.digest(), "evil"}})
                  .ok());
  EXPECT_FALSE(cache.GetEntry(KeyOf(3)));
  EXPECT_FALSE(cache.GetEntry(KeyOf(2)));
  EXPECT_FALSE(cache.GetBlob(code.digest()));
  EXPECT_EQ(cache.damaged_records(), 3U);
}

TEST(Tier, ALargeBlobWhoseFileIsDamagedIsACountedMissAndCanBeStoredAgain) {
  LocalFixture fixture;
  Tier cache(*fixture.local);
  const Blob blob(std::string(2 * kMiB, 'x'));
  const std::string file = "db/large/b" + blob.digest().Hex();
  const std::function<void()> damages[] = {
      [&] { fixture.folder.Write(file, std::string(2 * kMiB, 'y')); },
      [&] { std::filesystem::resize_file(fixture.folder / file, kMiB); },
      [&] { std::filesystem::remove(fixture.folder / file); },
      [&] { std::filesystem::remove_all(fixture.folder / "db/large"); }};
  for (const auto& damage : damages) {
    cache.PutBlobs({blob});
    ASSERT_TRUE(cache.GetBlob(blob.digest()));
    damage();
    EXPECT_FALSE(cache.GetBlob(blob.digest()));
  }
  EXPECT_EQ(cache.damaged_records(), std::size(damages));
}

}  // namespace
}  // namespace cubind::test
