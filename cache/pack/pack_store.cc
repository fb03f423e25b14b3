#include "cache/pack/pack_store.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/os/cache_folder.h"
#include "base/os/mount_guard.h"
#include "base/status.h"

namespace cubind {
namespace {

// Far beyond what cubind writes. They bound the memory that a made-up index can ask for.
constexpr uint64_t kMaxRowsInBucket = 4096;
constexpr uint64_t kMaxValueSize = uint64_t{2} << 30;
// Of one read, so that a slow mount is told from one that hangs.
constexpr uint64_t kStep = uint64_t{1} << 20;

}  // namespace

absl::Status PackStore::CheckHeader(absl::string_view start, absl::string_view name) {
  start = start.substr(0, pack::kHeaderSize);
  if (start.size() < pack::kHeaderSize &&
      (absl::StartsWith(pack::kMagic, start) || absl::StartsWith(start, pack::kMagic))) {
    return absl::DataLossError(absl::StrCat("the pack ", name, " is damaged: it is cut short"));
  }
  int format = 0;
  if (!absl::ConsumePrefix(&start, pack::kMagic) ||
      !absl::SimpleAtoi(start.substr(0, start.find('\n')), &format) || format < 1) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " is not a cubind pack, or its start is damaged"));
  }
  if (format == pack::kFormat) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("the pack ", name, " has the newer format ",
                                                    format, ", and this cubind knows only format ",
                                                    pack::kFormat, "; upgrade cubind"));
}

absl::StatusOr<std::unique_ptr<PackStore>> PackStore::Open(UniqueFd file, std::string name) {
  struct stat info {};
  if (fstat(file.get(), &info) != 0 || !S_ISREG(info.st_mode)) {
    return absl::InvalidArgumentError(name + " is not a cubind pack: it is no regular file");
  }
  std::unique_ptr<PackStore> store(new PackStore(std::move(file), std::move(name)));
  const uint64_t size = store->size_ = info.st_size;
  std::string header(std::min(size, pack::kHeaderSize), '\0');
  CUBIND_RETURN_IF_ERROR(store->Read(0, header.data(), header.size()));
  CUBIND_RETURN_IF_ERROR(CheckHeader(header, store->name_));

  pack::Footer& footer = store->footer_;
  if (size < pack::kHeaderSize + sizeof footer) return store->Damage("it is cut short");
  CUBIND_RETURN_IF_ERROR(store->Read(size - sizeof footer, &footer, sizeof footer));
  if (footer.check != pack::CheckOf(footer.rows_offset, pack::BytesOf(&footer.rows)) ||
      footer.rows_offset > size || footer.rows > size / sizeof(pack::Row) ||
      size != footer.rows_offset + footer.rows * sizeof(pack::Row) +
                  pack::BucketCount(footer.rows) * sizeof(pack::Bucket) + sizeof footer) {
    return store->Damage("it is cut short, or its end has changed");
  }
  if (IsOnNetwork(PathOfDescriptor(store->file_.get())))
    store->parked_ = ParkedFile::Of(store->file_);
  if (store->parked_) store->file_ = UniqueFd();
  return store;
}

absl::StatusOr<std::string> PackStore::Get(Table table, const Digest& key) {
  CUBIND_ASSIGN_OR_RETURN(const std::vector<pack::Row> rows,
                          RowsOf(pack::BucketOf(key, pack::BucketCount(footer_.rows))));
  for (const pack::Row& row : rows) {
    if (row.key == key && row.table == static_cast<uint64_t>(table)) return ValueOf(row);
  }
  return absl::NotFoundError("");
}

absl::Status PackStore::Put(absl::Span<const Record> /*records*/) {
  return absl::FailedPreconditionError("a pack is never changed");
}

void PackStore::Touch(Table table, const Digest& key) {
  if (table == Table::kEntries) uses_.Add(key);
}

absl::Status PackStore::Check() {
  Hasher hasher;
  std::string piece;
  const uint64_t end = size_ - Digest::kSize;
  for (uint64_t offset = 0; offset < end; offset += piece.size()) {
    piece.resize(std::min(end - offset, uint64_t{1} << 20));
    CUBIND_RETURN_IF_ERROR(Read(offset, piece.data(), piece.size()));
    hasher.Raw(piece);
  }
  return hasher.Finish() == footer_.checksum ? absl::OkStatus() : Damage("it fails its checksum");
}

absl::StatusOr<std::vector<EntryUse>> PackStore::ListEntries() {
  std::vector<EntryUse> entries;
  for (uint64_t number = 0; number < pack::BucketCount(footer_.rows); ++number) {
    for (const pack::Row& row : RowsOf(number).value_or(std::vector<pack::Row>())) {
      if (row.table == static_cast<uint64_t>(Table::kEntries)) entries.push_back({row.key});
    }
  }
  uses_.AddTo(entries);
  return entries;
}

absl::Status PackStore::ForEach(Table table, absl::FunctionRef<absl::Status(const Record&)> visit) {
  for (uint64_t number = 0; number < pack::BucketCount(footer_.rows); ++number) {
    CUBIND_ASSIGN_OR_RETURN(const std::vector<pack::Row> rows, RowsOf(number));
    for (const pack::Row& row : rows) {
      if (row.table != static_cast<uint64_t>(table)) continue;
      CUBIND_ASSIGN_OR_RETURN(const std::string value, ValueOf(row));
      CUBIND_RETURN_IF_ERROR(visit({table, row.key, value}));
    }
  }
  return absl::OkStatus();
}

absl::Status PackStore::Read(uint64_t offset, void* data, uint64_t size) const {
  const UniqueFd borrowed = parked_ ? parked_->Borrow() : UniqueFd();
  const int file = (parked_ ? borrowed : file_).get();
  if (file < 0) return ErrnoStatus(absl::StatusCode::kUnavailable, "cannot read the pack " + name_);
  for (uint64_t done = 0; done < size;) {
    const ssize_t count = pread(file, static_cast<char*>(data) + done, std::min(size - done, kStep),
                                static_cast<off_t>(offset + done));
    MountGuard::NoteProgress();
    if (count == 0) return Damage("it is cut short");
    if (count < 0 && errno != EINTR) {
      return ErrnoStatus(absl::StatusCode::kDataLoss, "cannot read the pack " + name_);
    }
    if (count > 0) done += count;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<pack::Row>> PackStore::RowsOf(uint64_t bucket_number) const {
  const auto offset_of_row = [&](uint64_t row) {
    return footer_.rows_offset + row * sizeof(pack::Row);
  };
  pack::Bucket bucket;
  CUBIND_RETURN_IF_ERROR(
      Read(offset_of_row(footer_.rows) + bucket_number * sizeof bucket, &bucket, sizeof bucket));
  if (bucket.first_row > footer_.rows ||
      bucket.rows > std::min(footer_.rows - bucket.first_row, kMaxRowsInBucket)) {
    return Damage("its index leads nowhere");
  }
  std::vector<pack::Row> rows(bucket.rows);
  const absl::string_view bytes = pack::BytesOf(rows.data(), rows.size());
  CUBIND_RETURN_IF_ERROR(Read(offset_of_row(bucket.first_row), rows.data(), bytes.size()));
  if (bucket.check != pack::CheckOf(bucket_number, bytes)) return Damage("its index has changed");
  return rows;
}

absl::StatusOr<std::string> PackStore::ValueOf(const pack::Row& row) const {
  if (row.offset > footer_.rows_offset ||
      row.size > std::min(footer_.rows_offset - row.offset, kMaxValueSize)) {
    return Damage("its index leads nowhere");
  }
  std::string value(row.size, '\0');
  CUBIND_RETURN_IF_ERROR(Read(row.offset, value.data(), value.size()));
  return value;
}

absl::Status PackStore::Damage(absl::string_view what) const {
  return absl::DataLossError(absl::StrCat("the pack ", name_, " is damaged: ", what));
}

}  // namespace cubind
