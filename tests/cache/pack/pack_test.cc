#include <fcntl.h>
#include <gmock/gmock.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "cache/pack/pack_store.h"
#include "cache/pack/pack_writer.h"
#include "cache/tier.h"
#include "tests/support/temp_folder.h"

namespace cubind::test {
namespace {

using ::testing::HasSubstr;

Blob BlobOf(int number) {
  return Blob(absl::StrCat("value ", number, std::string(number % 7, 'x')));
}

std::string PackOf(const std::vector<Blob>& blobs) {
  std::string bytes;
  PackWriter writer([&](absl::string_view piece) {
    EXPECT_LE(piece.size(), 1U << 20);
    absl::StrAppend(&bytes, piece);
    return absl::OkStatus();
  });
  for (const Blob& blob : blobs)
    EXPECT_TRUE(writer.Add({Table::kBlobs, blob.digest(), blob.data()}).ok());
  EXPECT_TRUE(writer.Finish().ok());
  return bytes;
}

std::vector<Blob> Blobs(int count) {
  std::vector<Blob> blobs;
  blobs.reserve(count);
  for (int i = 0; i < count; ++i) blobs.push_back(BlobOf(i));
  return blobs;
}

class Pack : public ::testing::Test {
 protected:
  absl::StatusOr<std::unique_ptr<PackStore>> Open(const std::string& bytes) {
    const std::string path = folder_.Write("a.pack", bytes);
    return PackStore::Open(UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC)), "a.pack");
  }
  TempFolder folder_;
};

TEST_F(Pack, HasWhatWasWrittenAndNothingElse) {
  for (const int count : {0, 1, 3, 4, 5, 3000}) {
    std::vector<Blob> blobs = Blobs(count);
    if (count > 1)
      blobs.insert(blobs.end(), {Blob(), Blob(std::string((3 << 20) + 1, 'x')), blobs[0]});
    const auto pack = Open(PackOf(blobs)).value();
    EXPECT_TRUE(pack->Check().ok());
    for (const Blob& blob : blobs) {
      EXPECT_TRUE(pack->Get(Table::kBlobs, blob.digest()).value() == blob.data());
      EXPECT_TRUE(absl::IsNotFound(pack->Get(Table::kEntries, blob.digest()).status()));
    }
    EXPECT_TRUE(absl::IsNotFound(pack->Get(Table::kBlobs, Digest::Of("other")).status()));
    EXPECT_EQ(pack->records(), count > 1 ? count + 2U : count);
  }
}

TEST_F(Pack, IsRefusedWhereverItIsCut) {
  const std::string whole = PackOf(Blobs(9));
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(std::string(Open(whole.substr(0, size)).status().message()), HasSubstr("cut short"))
        << size;
  }
}

TEST_F(Pack, NoChangedByteGivesAWrongValueOrASilentMiss) {
  const std::vector<Blob> blobs = Blobs(9);
  const std::string whole = PackOf(blobs);
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string bytes = whole;
    bytes[i] ^= 0x10;
    const auto pack = Open(bytes);
    if (!pack.ok()) continue;
    EXPECT_TRUE(absl::IsDataLoss((*pack)->Check())) << i;
    Tier tier(**pack);
    uint64_t misses = 0;
    for (const Blob& blob : blobs) {
      const std::optional<Blob> read = tier.GetBlob(blob.digest());
      misses += read ? 0 : 1;
      EXPECT_EQ(read.value_or(blob).data(), blob.data()) << i;
    }
    EXPECT_EQ(tier.damaged_records(), misses) << i;
  }
}

TEST_F(Pack, ThatIsCutWhileOpenReportsDamage) {
  const auto pack = Open(PackOf(Blobs(9))).value();
  folder_.Write("a.pack", "");
  EXPECT_TRUE(absl::IsDataLoss(pack->Get(Table::kBlobs, BlobOf(1).digest()).status()));
}

}  // namespace
}  // namespace cubind::test
