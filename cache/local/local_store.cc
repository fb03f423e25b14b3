#include "cache/local/local_store.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/os/file.h"
#include "base/status.h"

namespace cubind {
namespace {

constexpr absl::string_view kFormatPrefix = "cubind cache format ";
constexpr int kFormat = 1;
constexpr absl::Duration kMaintenancePeriod = absl::Seconds(1);
// What a record's keys, index and usage take on the disk beside its value.
constexpr uint64_t kRecordOverhead = 160;

// The version is kept outside the database, which a newer RocksDB could make unreadable.
int FormatOf(const std::string& folder) {
  const std::string text = ReadFile(folder + "/format", 100).value_or("");
  absl::string_view rest = text;
  int format = 0;
  return absl::ConsumePrefix(&rest, kFormatPrefix) && absl::SimpleAtoi(rest, &format) ? format : 0;
}

absl::Status CheckFormat(const std::string& folder) {
  if (FormatOf(folder) >= 1) return LocalStore::CheckNotNewer(folder);
  WriteFile(folder + "/format", absl::StrCat(kFormatPrefix, kFormat, "\n")).IgnoreError();
  return absl::OkStatus();
}

struct DiskSpace {
  uint64_t total = UINT64_MAX;
  uint64_t free = UINT64_MAX;
};

DiskSpace DiskSpaceOf(const std::string& folder) {
  struct statvfs info {};
  if (statvfs(folder.c_str(), &info) != 0 || info.f_blocks == 0) return {};
  return {info.f_blocks * info.f_frsize, info.f_bavail * info.f_frsize};
}

auto CountWhileItLasts(std::atomic<int>& count, int step = 1) {
  count += step;
  return absl::Cleanup([&count, step] { count -= step; });
}

void MoveAside(const std::string& path, const absl::Status& why) {
  const std::string aside = absl::StrCat(path, ".damaged-", absl::ToUnixMillis(absl::Now()));
  if (std::rename(path.c_str(), aside.c_str()) != 0) return;
  LogError(absl::StrCat("the cache is damaged (", why.message(), "); moved it to ", aside,
                        " and started a new one"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<LocalStore>> LocalStore::Open(const std::string& folder,
                                                             uint64_t size_limit) {
  CUBIND_RETURN_IF_ERROR(CheckFormat(folder));
  // Compaction needs room beside the data, so a small disk lowers the limit.
  std::unique_ptr<LocalStore> store(
      new LocalStore(folder, std::min(size_limit, DiskSpaceOf(folder).total / 2)));
  store->Reopen();
  store->maintainer_ = std::thread(&LocalStore::Maintain, store.get());
  return store;
}

absl::Status LocalStore::CheckNotNewer(const std::string& folder) {
  const int format = FormatOf(folder);
  if (format <= kFormat) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the cache in ", folder, " has format ", format, ", and this cubind knows only format ",
      kFormat, "; upgrade cubind, or name another cache folder"));
}

LocalStore::LocalStore(std::string folder, uint64_t size_limit)
    : folder_(std::move(folder)), size_limit_(size_limit) {}

LocalStore::~LocalStore() {
  closing_.Notify();
  maintainer_.join();
  const absl::ReaderMutexLock open(&open_mutex_);
  const absl::MutexLock write(&write_mutex_);
  if (database_) SaveUses().IgnoreError();
}

absl::StatusOr<std::string> LocalStore::Get(Table table, const Digest& key) {
  absl::StatusOr<std::string> value = Peek(table, key);
  if (value.ok()) Touch(table, key);
  return value;
}

absl::StatusOr<std::string> LocalStore::Peek(Table table, const Digest& key) {
  const absl::ReaderMutexLock open(&open_mutex_);
  if (!database_) return health();
  return database_->Get(table, key);
}

bool LocalStore::Has(Table table, const Digest& key) {
  const absl::ReaderMutexLock open(&open_mutex_);
  return database_ && database_->GetUsage(table, key);
}

void LocalStore::Touch(Table table, const Digest& key) {
  const uint64_t now = NextTick();
  const absl::MutexLock lock(&state_mutex_);
  Usage& use = unsaved_uses_[{table, key}];
  use.last_use = now;
  use.last_use_unix_micros = absl::ToUnixMicros(absl::Now());
  ++use.uses;
}

absl::Status LocalStore::Put(absl::Span<const Record> records) {
  absl::Status status = TryPut(records);
  if (!health().ok()) {
    Reopen();
    status = TryPut(records);
  }
  return status;
}

void LocalStore::PutIfRoom(absl::Span<const Record> records) {
  TryPut(records, /*is_needed=*/false).IgnoreError();
}

absl::Status LocalStore::TryPut(absl::Span<const Record> records, bool is_needed) {
  uint64_t size = 0;
  for (const Record& record : records) size += record.value.size() + kRecordOverhead;
  if (size > size_limit_) return absl::ResourceExhaustedError("it is larger than --cache-size");

  const absl::ReaderMutexLock open(&open_mutex_);
  if (!IsWritable()) return health();
  // Writers that outrun the background compaction wait for it.
  if (database_->TableFileBytes() + large_bytes_ > size_limit_ / 100 * 115) CompactIfBloated();
  if (DiskSpaceOf(folder_).free < size + database_->headroom()) {
    return absl::ResourceExhaustedError(absl::StrCat("the disk of ", folder_, " is full"));
  }

  const auto counted = CountWhileItLasts(long_writes_, LargeValues::IsLarge(size) ? 1 : 0);
  const absl::MutexLock write(&write_mutex_);
  if (bytes_ + size > size_limit_) {
    if (!is_needed) return absl::OkStatus();
    CUBIND_RETURN_IF_ERROR(EvictDownTo(std::min(size_limit_ - size, size_limit_ / 10 * 9)));
  }
  Database::Batch batch(*database_);
  absl::flat_hash_set<std::pair<Table, Digest>> seen;
  bool replaces = false;
  const absl::Cleanup note_change = [&] { version_ += replaces ? 1 : 0; };
  for (const Record& record : records) {
    if (!seen.insert({record.table, record.key}).second) continue;
    const std::optional<Usage> old = database_->GetUsage(record.table, record.key);
    if (old && !is_needed) continue;
    const Usage usage{record.value.size(), is_needed ? NextTick() : 0, old ? old->uses : 0,
                      absl::ToUnixMicros(absl::Now())};
    CUBIND_RETURN_IF_ERROR(Note(batch.Put(record, usage, old ? old->size : 0)));
    replaces |= old && record.table != Table::kLists;
    if (old) Count(record.table, old->size, -1);
    Count(record.table, usage.size, 1);
  }
  written_bytes_ += size;
  return Note(batch.Write());
}

void LocalStore::Erase(Table table, const Digest& key) {
  const absl::ReaderMutexLock open(&open_mutex_);
  if (!IsWritable()) return;
  const absl::MutexLock write(&write_mutex_);
  const std::optional<Usage> usage = database_->GetUsage(table, key);
  Database::Batch batch(*database_);
  batch.Erase({table, key, usage.value_or(Usage())});
  if (Note(batch.Write()).ok() && usage) Count(table, usage->size, -1);
  ++version_;
}

absl::StatusOr<std::vector<EntryUse>> LocalStore::ListEntries() {
  const absl::ReaderMutexLock open(&open_mutex_);
  if (!database_) return std::vector<EntryUse>();
  {
    const absl::MutexLock write(&write_mutex_);
    SaveUses().IgnoreError();
  }
  return database_->ListEntries();
}

absl::Status LocalStore::RemoveEntry(const Digest& key) {
  Erase(Table::kEntries, key);
  return Has(Table::kEntries, key) ? health() : absl::OkStatus();
}

absl::StatusOr<uint64_t> LocalStore::Clear() {
  const absl::ReaderMutexLock open(&open_mutex_);
  if (!IsWritable()) return health();
  uint64_t entries = 0;
  {
    const absl::MutexLock write(&write_mutex_);
    entries = entries_;
    CUBIND_RETURN_IF_ERROR(EvictDownTo(0));
    evicted_entries_ -= entries;
  }
  CUBIND_RETURN_IF_ERROR(Note(database_->Compact()));
  return entries;
}

absl::Status LocalStore::health() {
  const absl::MutexLock lock(&state_mutex_);
  return failure_;
}

void LocalStore::Maintain() {
  while (!closing_.WaitForNotificationWithTimeout(kMaintenancePeriod)) {
    if (const absl::ReaderMutexLock open(&open_mutex_); database_ && !database_->IsInPlace()) {
      Note(absl::UnavailableError("the database is gone")).IgnoreError();
    }
    if (!health().ok()) Reopen();
    const absl::ReaderMutexLock open(&open_mutex_);
    if (!database_) continue;
    {
      const absl::MutexLock write(&write_mutex_);
      SaveUses().IgnoreError();
    }
    if (IsWritable()) CompactIfBloated();
  }
}

void LocalStore::Reopen() {
  const absl::MutexLock open(&open_mutex_);
  absl::Status status = health();
  if (absl::Now() < next_reopen_ || (database_ && status.ok())) return;
  // Opening writes. Where that cannot work, the old database at least still serves hits.
  if (database_ && (DiskSpaceOf(folder_).free < database_->headroom() ||
                    (access(folder_.c_str(), W_OK) != 0 && errno != ENOENT))) {
    return;
  }
  next_reopen_ = absl::Now() + kMaintenancePeriod / 2;
  database_.reset();
  ++version_;

  const std::string path = folder_ + "/db";
  const auto open_and_count = [&](bool is_read_only = false)
                                  ABSL_NO_THREAD_SAFETY_ANALYSIS -> absl::Status {
    entries_ = bytes_ = large_bytes_ = 0;
    CUBIND_RETURN_IF_ERROR(CheckFormat(folder_));
    CUBIND_ASSIGN_OR_RETURN(std::unique_ptr<Database> database,
                            Database::Open(path, size_limit_, is_read_only));
    CUBIND_RETURN_IF_ERROR(database->ForEachUsage([&](const UsageRow& row) {
      Count(row.table, row.usage.size, 1);
      clock_ = std::max<uint64_t>(clock_, row.usage.last_use);
    }));
    database_ = std::move(database);
    return absl::OkStatus();
  };
  if (!absl::IsDataLoss(status)) status = open_and_count();
  if (absl::IsDataLoss(status)) {
    MoveAside(path, status);
    status = open_and_count();
  }
  if (!status.ok()) open_and_count(/*is_read_only=*/true).IgnoreError();
  {
    const absl::MutexLock lock(&state_mutex_);
    if (!status.ok() && failure_.ok())
      LogError(absl::StrCat("cannot open the cache: ", status.message()));
    failure_ = status;
  }
  const absl::MutexLock write(&write_mutex_);
  if (IsWritable() && bytes_ > size_limit_) EvictDownTo(size_limit_).IgnoreError();
}

void LocalStore::CompactIfBloated() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  const absl::MutexLock lock(&compact_mutex_);
  const uint64_t on_disk = database_->TableFileBytes() + large_bytes_;
  // A tiny cache is mostly the files' own overhead, which no compaction removes.
  if (on_disk > size_limit_ / 10 * 11 && on_disk > bytes_ + database_->headroom() / 4) {
    const auto counted = CountWhileItLasts(long_writes_);
    Note(database_->Compact()).IgnoreError();
  }
}

absl::Status LocalStore::SaveUses() {
  Uses uses;
  {
    const absl::MutexLock lock(&state_mutex_);
    uses.swap(unsaved_uses_);
  }
  if (uses.empty() || !IsWritable() || DiskSpaceOf(folder_).free < database_->headroom())
    return absl::OkStatus();
  Database::Batch batch(*database_);
  for (const auto& [name, use] : uses) {
    const std::optional<Usage> old = database_->GetUsage(name.first, name.second);
    if (!old) continue;
    batch.PutUsage({name.first,
                    name.second,
                    {old->size, std::max(old->last_use, use.last_use), old->uses + use.uses,
                     std::max(old->last_use_unix_micros, use.last_use_unix_micros)}});
  }
  return Note(batch.Write());
}

absl::Status LocalStore::EvictDownTo(uint64_t bytes) {
  const auto counted = CountWhileItLasts(long_writes_);
  CUBIND_RETURN_IF_ERROR(SaveUses());
  std::vector<UsageRow> rows;
  CUBIND_RETURN_IF_ERROR(
      Note(database_->ForEachUsage([&](const UsageRow& row) { rows.push_back(row); })));
  std::ranges::sort(rows, {}, [](const UsageRow& row) { return row.usage.last_use; });
  Database::Batch batch(*database_);
  for (const UsageRow& row : rows) {
    if (bytes_ <= bytes) break;
    batch.Erase(row);
    Count(row.table, row.usage.size, -1);
    if (row.table == Table::kEntries) ++evicted_entries_;
  }
  absl::Status status = Note(batch.Write());
  ++version_;
  return status;
}

void LocalStore::Count(Table table, uint64_t size, int sign) {
  bytes_ += sign * (size + kRecordOverhead);
  if (LargeValues::IsLarge(size)) large_bytes_ += sign * size;
  if (table == Table::kEntries) entries_ += sign;
}

absl::Status LocalStore::Note(absl::Status status) {
  const absl::MutexLock lock(&state_mutex_);
  failure_.Update(status);
  return status;
}

// Uses are ordered by a count, which no change of the wall clock upsets.
uint64_t LocalStore::NextTick() { return ++clock_; }

}  // namespace cubind
