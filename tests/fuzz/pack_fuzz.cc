// Packs. Any bytes can be opened and read, or are refused.

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "base/bytes.h"
#include "cache/pack/pack_store.h"
#include "cache/tier.h"

namespace cubind {
namespace {

// Gives the bytes a header, and a footer and buckets whose checks hold, as a forger would. Their
// first two bytes say how many rows there are, and where.
std::string Forged(absl::string_view input) {
  std::string bytes = absl::StrCat(pack::kMagic, pack::kFormat, "\n");
  bytes.resize(pack::kHeaderSize);
  absl::StrAppend(&bytes, input);
  pack::Footer footer;
  footer.rows = ReadAt<uint8_t>(input, 0).value_or(0) % 16;
  footer.rows_offset = pack::kHeaderSize + ReadAt<uint8_t>(input, 1).value_or(0);
  footer.check = pack::CheckOf(footer.rows_offset, pack::BytesOf(&footer.rows));
  const uint64_t buckets_offset = footer.rows_offset + footer.rows * sizeof(pack::Row);
  bytes.resize(buckets_offset + pack::BucketCount(footer.rows) * sizeof(pack::Bucket));
  for (uint64_t number = 0; number < pack::BucketCount(footer.rows); ++number) {
    const uint64_t offset = buckets_offset + number * sizeof(pack::Bucket);
    pack::Bucket bucket = ReadAt<pack::Bucket>(bytes, offset).value_or(pack::Bucket());
    const auto rows = Slice(bytes, footer.rows_offset + bucket.first_row * sizeof(pack::Row),
                            bucket.rows * sizeof(pack::Row));
    bucket.check = pack::CheckOf(number, rows.value_or(""));
    std::memcpy(bytes.data() + offset, &bucket, sizeof bucket);
  }
  return absl::StrCat(bytes, pack::BytesOf(&footer));
}

bool Read(absl::string_view bytes) {
  UniqueFd file(memfd_create("pack", 0));
  if (!WriteAll(file.get(), bytes)) std::abort();
  const auto pack = PackStore::Open(std::move(file), "fuzzed");
  if (!pack.ok()) return false;
  (*pack)->Check().IgnoreError();
  Tier tier(**pack, Seal::Signature("secret"), {});
  for (const EntryUse& entry : (*pack)->ListEntries().value_or(std::vector<EntryUse>())) {
    if (tier.GetEntry(entry.key)) std::abort();
  }
  const auto visit = [&](const Record& record) {
    if (record.value.size() > bytes.size()) std::abort();
    const std::optional<Blob> blob = tier.GetBlob(record.key);
    if (blob && Digest::Of(blob->data()) != record.key) std::abort();
    return absl::OkStatus();
  };
  (*pack)->ForEach(Table::kBlobs, visit).IgnoreError();
  return true;
}

}  // namespace
}  // namespace cubind

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::string_view bytes(reinterpret_cast<const char*>(data), size);
  cubind::Read(bytes);
  if (!cubind::Read(cubind::Forged(bytes))) std::abort();
  return 0;
}
