#include "cache/local/database.h"

#include <fcntl.h>
#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <rocksdb/version.h>
#include <rocksdb/write_batch.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"

namespace cubind {
namespace {

constexpr uint64_t kKiB = 1024;
constexpr uint64_t kMiB = 1024 * kKiB;
constexpr const char* kFamilyNames[] = {"default", "entries", "blobs", "lists"};

class SilentLogger : public rocksdb::Logger {
 public:
  using rocksdb::Logger::Logv;
  void Logv(const char* /*format*/, va_list /*arguments*/) override {}
};

absl::Status ToStatus(const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  if (status.IsNotFound()) return absl::NotFoundError("");
  const std::string text = status.ToString();
  // A missing or short file shows as an I/O error, and a garbled manifest as a bad argument.
  const bool is_damage = status.IsCorruption() || status.IsInvalidArgument() ||
                         status.IsNotSupported() || absl::StrContains(text, "No such file");
  // RocksDB calls a file corrupt that it could not open, and keeps errno only as text.
  const bool is_circumstance = std::ranges::any_of(
      std::array{EACCES, EPERM, EMFILE, ENFILE, ENOMEM, EAGAIN, ENOSPC, EDQUOT, EFBIG, EROFS, EIO},
      [&](int error) { return absl::StrContains(text, std::generic_category().message(error)); });
  return is_damage && !is_circumstance ? absl::DataLossError(text) : absl::UnavailableError(text);
}

absl::Status CheckFilesOpen(const std::string& folder) {
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    if (UniqueFd(open(file->path().c_str(), O_RDONLY | O_CLOEXEC)).valid() || errno == ENOENT)
      continue;
    return ErrnoStatus(absl::StatusCode::kUnavailable, "cannot open " + file->path().string());
  }
  return error ? absl::UnavailableError(absl::StrCat("cannot list ", folder, ": ", error.message()))
               : absl::OkStatus();
}

std::string ValueKey(const Digest& key) { return key.bytes() + "0"; }

std::string UsageKey(Table table, const Digest& key) {
  return static_cast<char>(table) + key.bytes();
}

std::optional<Usage> ParseUsage(const rocksdb::Slice& value) {
  Usage usage;
  if (value.size() < offsetof(Usage, last_use_unix_micros)) return std::nullopt;
  std::memcpy(&usage, value.data(), std::min(value.size(), sizeof usage));
  return usage;
}

rocksdb::Options OptionsFor(uint64_t size_limit) {
  const uint64_t buffer = std::clamp(size_limit / 64, 64 * kKiB, 16 * kMiB);
  rocksdb::Options options;
  options.create_if_missing = true;
  options.create_missing_column_families = true;
  options.info_log = std::make_shared<SilentLogger>();
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  options.allow_fallocate = false;
  options.max_open_files = std::clamp(getdtablesize() / 4, 20, 512);
  options.max_file_opening_threads = 1;
  options.max_manifest_file_size = buffer;
  options.write_buffer_size = buffer;
  options.max_total_wal_size = 3 * buffer;
  options.target_file_size_base = 2 * buffer;
  options.max_bytes_for_level_base = 4 * buffer;
  options.max_compaction_bytes = 6 * buffer;
  // Otherwise a burst of writes piles up in one level, which is then rewritten in one piece.
  options.soft_pending_compaction_bytes_limit = options.hard_pending_compaction_bytes_limit =
      std::max(size_limit, 64 * buffer);
  options.level_compaction_dynamic_level_bytes = true;
  // Pinned, so that every supported RocksDB reads what any other wrote.
  options.compression = rocksdb::kNoCompression;
  rocksdb::BlockBasedTableOptions table;
  table.format_version = 5;
  table.checksum = rocksdb::kCRC32c;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  // It fills up whatever the size of the data, with the blocks of files that are long gone.
  table.block_cache = rocksdb::NewLRUCache(2 * buffer);
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

}  // namespace

Database::Batch::Batch(Database& database)
    : database_(database), batch_(std::make_unique<rocksdb::WriteBatch>()) {}

Database::Batch::~Batch() = default;

absl::Status Database::Batch::Put(const Record& record, const Usage& usage, uint64_t old_size) {
  rocksdb::ColumnFamilyHandle* family = database_.Family(record.table);
  if (LargeValues::IsLarge(usage.size)) {
    CUBIND_RETURN_IF_ERROR(database_.large_values_.Write(record));
    batch_->Delete(family, ValueKey(record.key));
  } else {
    batch_->Put(family, ValueKey(record.key), {record.value.data(), record.value.size()});
    if (LargeValues::IsLarge(old_size)) files_to_remove_.emplace_back(record.table, record.key);
  }
  PutUsage({record.table, record.key, usage});
  return absl::OkStatus();
}

void Database::Batch::PutUsage(const UsageRow& row) {
  batch_->Put(database_.UsageFamily(), UsageKey(row.table, row.key),
              {reinterpret_cast<const char*>(&row.usage), sizeof row.usage});
}

void Database::Batch::Erase(const UsageRow& row) {
  if (LargeValues::IsLarge(row.usage.size)) files_to_remove_.emplace_back(row.table, row.key);
  batch_->Delete(database_.Family(row.table), ValueKey(row.key));
  batch_->Delete(database_.UsageFamily(), UsageKey(row.table, row.key));
}

absl::Status Database::Batch::Write() {
  CUBIND_RETURN_IF_ERROR(ToStatus(database_.db_->Write({}, batch_.get())));
  for (const auto& [table, key] : files_to_remove_) database_.large_values_.Remove(table, key);
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::string& path,
                                                         uint64_t size_limit, bool is_read_only) {
  const rocksdb::Options options = OptionsFor(size_limit);
  std::vector<rocksdb::ColumnFamilyDescriptor> families;
  for (const char* name : kFamilyNames) families.emplace_back(name, options);
  if (!is_read_only) mkdir(path.c_str(), 0700);
  UniqueFd folder(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!folder.valid()) return ErrnoStatus(absl::StatusCode::kUnavailable, "cannot make " + path);
  std::unique_ptr<Database> database(new Database(path, std::move(folder)));
  const std::string& own_path = database->own_path_;
  database->headroom_ = 4 * options.write_buffer_size;
  database->is_read_only_ = is_read_only;
#if ROCKSDB_MAJOR >= 10
  std::unique_ptr<rocksdb::DB> db;
#else
  rocksdb::DB* db = nullptr;
#endif
  const rocksdb::Status status =
      is_read_only
          ? rocksdb::DB::OpenForReadOnly(options, own_path, families, &database->families_, &db)
          : rocksdb::DB::Open(options, own_path, families, &database->families_, &db);
  database->db_ =
      std::unique_ptr<rocksdb::DB>(std::move(db));  // NOLINT(performance-move-const-arg)
  if (!status.ok()) {
    // Where it may not open CURRENT, RocksDB gives no hint of that.
    CUBIND_RETURN_IF_ERROR(CheckFilesOpen(path));
    return absl::Status(status.IsNotFound() ? absl::StatusCode::kDataLoss : ToStatus(status).code(),
                        absl::StrReplaceAll(status.ToString(), {{own_path, path}}));
  }
  if (is_read_only) return database;
  database->large_values_.Sweep([&](Table table, const Digest& key) {
    std::string row;
    const rocksdb::Status found =
        database->db_->Get({}, database->UsageFamily(), UsageKey(table, key), &row);
    // A row that cannot be read just now keeps its file.
    return found.ok() ? LargeValues::IsLarge(ParseUsage(row).value_or(Usage()).size)
                      : !found.IsNotFound();
  });
  return database;
}

Database::Database(std::string path, UniqueFd folder)
    : path_(std::move(path)),
      folder_(std::move(folder)),
      own_path_(PathOfDescriptor(folder_.get())),
      large_values_(own_path_ + "/large") {}

Database::~Database() {
  if (!db_) return;
  // Otherwise the next start does it, while a client waits.
  rocksdb::FlushOptions at_once;
  at_once.allow_write_stall = true;
  if (!is_read_only_) db_->Flush(at_once, families_).PermitUncheckedError();
  for (rocksdb::ColumnFamilyHandle* family : families_) db_->DestroyColumnFamilyHandle(family);
}

absl::StatusOr<std::string> Database::Get(Table table, const Digest& key) {
  rocksdb::ReadOptions options;
  // Blobs would crowd out the small records that lead to them.
  options.fill_cache = table != Table::kBlobs;
  std::string value;
  const absl::Status status = ToStatus(db_->Get(options, Family(table), ValueKey(key), &value));
  if (status.ok()) return value;

  if (!absl::IsNotFound(status) || !HasLarge(table, key)) return status;
  absl::StatusOr<std::string> large = large_values_.Read(table, key);
  // It may just have been evicted.
  if (absl::IsNotFound(large.status()) && HasLarge(table, key))
    return absl::DataLossError("a file is gone");
  return large;
}

std::optional<Usage> Database::GetUsage(Table table, const Digest& key) {
  rocksdb::PinnableSlice value;
  if (!db_->Get({}, UsageFamily(), UsageKey(table, key), &value).ok()) return std::nullopt;
  return ParseUsage(value);
}

absl::Status Database::ForEachUsage(const std::function<void(const UsageRow&)>& visit) {
  rocksdb::ReadOptions options;
  options.fill_cache = false;
  const std::unique_ptr<rocksdb::Iterator> row(db_->NewIterator(options, UsageFamily()));
  for (row->SeekToFirst(); row->Valid(); row->Next()) {
    const absl::string_view name(row->key().data(), row->key().size());
    const std::optional<Digest> key = Digest::FromBytes(absl::ClippedSubstr(name, 1));
    const std::optional<Usage> usage = ParseUsage(row->value());
    if (key && usage) visit({static_cast<Table>(name[0]), *key, *usage});
  }
  return ToStatus(row->status());
}

absl::StatusOr<std::vector<EntryUse>> Database::ListEntries() {
  std::vector<EntryUse> entries;
  CUBIND_RETURN_IF_ERROR(ForEachUsage([&](const UsageRow& row) {
    if (row.table != Table::kEntries) return;
    entries.push_back(
        {row.key, row.usage.uses, absl::FromUnixMicros(row.usage.last_use_unix_micros)});
  }));
  return entries;
}

absl::Status Database::Compact() {
  rocksdb::CompactRangeOptions options;
  options.exclusive_manual_compaction = false;
  options.allow_write_stall = true;
  for (rocksdb::ColumnFamilyHandle* family : families_) {
    CUBIND_RETURN_IF_ERROR(ToStatus(db_->CompactRange(options, family, nullptr, nullptr)));
  }
  return absl::OkStatus();
}

uint64_t Database::TableFileBytes() {
  uint64_t bytes = 0;
  db_->GetAggregatedIntProperty(rocksdb::DB::Properties::kLiveSstFilesSize, &bytes);
  return bytes;
}

bool Database::IsInPlace() const {
  const std::optional<FileStamp> own = FileStamp::OfPath(own_path_);
  const std::optional<FileStamp> there = FileStamp::OfPath(path_);
  return own && there && own->device == there->device && own->inode == there->inode &&
         FileStamp::OfPath(own_path_ + "/CURRENT");
}

bool Database::HasLarge(Table table, const Digest& key) {
  return LargeValues::IsLarge(GetUsage(table, key).value_or(Usage()).size);
}

rocksdb::ColumnFamilyHandle* Database::Family(Table table) const {
  return families_[table == Table::kEntries ? 1 : table == Table::kBlobs ? 2 : 3];
}

rocksdb::ColumnFamilyHandle* Database::UsageFamily() const { return families_[0]; }

}  // namespace cubind
