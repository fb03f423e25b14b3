#include "cache/pack/pack_writer.h"

#include <algorithm>
#include <cstddef>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace cubind {
namespace {

constexpr size_t kPieceSize = size_t{1} << 20;

}  // namespace

PackWriter::PackWriter(Sink sink)
    : sink_(std::move(sink)), buffer_(absl::StrCat(pack::kMagic, pack::kFormat, "\n")) {
  buffer_.resize(pack::kHeaderSize);
  checksum_.Raw(buffer_);
}

absl::Status PackWriter::Add(const Record& record) {
  if (!added_.insert({record.table, record.key}).second) return absl::OkStatus();
  rows_.push_back({record.key, static_cast<uint64_t>(record.table), size_, record.value.size()});
  return Write(record.value);
}

absl::Status PackWriter::Finish() {
  std::ranges::sort(rows_, [](const pack::Row& a, const pack::Row& b) {
    return a.key == b.key ? a.table < b.table : a.key < b.key;
  });
  pack::Footer footer{.rows_offset = size_, .rows = rows_.size()};
  footer.check = pack::CheckOf(footer.rows_offset, pack::BytesOf(&footer.rows));
  CUBIND_RETURN_IF_ERROR(Write(pack::BytesOf(rows_.data(), rows_.size())));

  const uint64_t buckets = pack::BucketCount(rows_.size());
  for (uint64_t number = 0, next = 0; number < buckets; ++number) {
    pack::Bucket bucket{.first_row = next};
    while (next < rows_.size() && pack::BucketOf(rows_[next].key, buckets) == number) ++next;
    bucket.rows = next - bucket.first_row;
    bucket.check =
        pack::CheckOf(number, pack::BytesOf(rows_.data() + bucket.first_row, bucket.rows));
    CUBIND_RETURN_IF_ERROR(Write(pack::BytesOf(&bucket)));
  }
  CUBIND_RETURN_IF_ERROR(Write(pack::BytesOf(&footer).substr(0, offsetof(pack::Footer, checksum))));
  CUBIND_RETURN_IF_ERROR(Write(Hasher(checksum_).Finish().view()));
  return sink_(buffer_);
}

absl::Status PackWriter::Write(absl::string_view bytes) {
  checksum_.Raw(bytes);
  size_ += bytes.size();
  while (buffer_.size() + bytes.size() > kPieceSize) {
    const size_t room = kPieceSize - buffer_.size();
    buffer_.append(bytes.data(), room);
    bytes.remove_prefix(room);
    CUBIND_RETURN_IF_ERROR(sink_(buffer_));
    buffer_.clear();
  }
  buffer_.append(bytes.data(), bytes.size());
  return absl::OkStatus();
}

}  // namespace cubind
