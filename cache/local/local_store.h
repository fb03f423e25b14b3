#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "cache/local/database.h"
#include "cache/store.h"

namespace cubind {

// The store on this machine's disk: RocksDB, with least-recently-used eviction.
//
// It outlasts faults of its disk. While the database cannot be written, it serves what it has,
// and tries again every second. A damaged database is moved aside for a new one.
class LocalStore : public Store {
 public:
  struct Totals {
    uint64_t entries = 0;
    uint64_t bytes = 0;
    uint64_t evicted_entries = 0;
  };

  // Fails only if `folder` holds a newer format.
  static absl::StatusOr<std::unique_ptr<LocalStore>> Open(const std::string& folder,
                                                          uint64_t size_limit);
  static absl::Status CheckNotNewer(const std::string& folder);
  ~LocalStore() override;

  // Counts as a use.
  absl::StatusOr<std::string> Get(Table table, const Digest& key) override;
  absl::Status Put(absl::Span<const Record> records) override;
  void PutIfRoom(absl::Span<const Record> records) override;
  // Whether storing that many bytes would now evict, or wait behind a long write.
  bool WouldWait(uint64_t bytes) const { return long_writes_ > 0 || bytes_ + bytes > size_limit_; }
  void Erase(Table table, const Digest& key) override;

  // Reads without counting as a use.
  absl::StatusOr<std::string> Peek(Table table, const Digest& key) override;
  bool Has(Table table, const Digest& key) override;
  // Counts as a use without reading.
  bool evicts_by_use() const override { return true; }
  void Touch(Table table, const Digest& key) override;

  absl::StatusOr<std::vector<EntryUse>> ListEntries() override;
  absl::Status RemoveEntry(const Digest& key) override;
  // Returns how many entries there were.
  absl::StatusOr<uint64_t> Clear();

  Totals totals() const { return {entries_, bytes_, evicted_entries_}; }
  std::optional<uint64_t> version() const override { return version_; }
  const std::string& folder() const { return folder_; }
  uint64_t size_limit() const { return size_limit_; }
  // Grows by one for each quarter of the size limit that is written.
  uint64_t turnover() const { return written_bytes_ / (size_limit_ / 4 + 1); }
  // Why nothing can be stored now, if so.
  absl::Status health() override;

 private:
  using Uses = absl::flat_hash_map<std::pair<Table, Digest>, Usage>;

  LocalStore(std::string folder, uint64_t size_limit);

  bool IsWritable() const ABSL_SHARED_LOCKS_REQUIRED(open_mutex_) {
    return database_ && !database_->is_read_only();
  }
  void Maintain();
  void Reopen();
  void CompactIfBloated();
  absl::Status TryPut(absl::Span<const Record> records, bool is_needed = true);
  absl::Status SaveUses() ABSL_EXCLUSIVE_LOCKS_REQUIRED(write_mutex_)
      ABSL_SHARED_LOCKS_REQUIRED(open_mutex_);
  absl::Status EvictDownTo(uint64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(write_mutex_)
      ABSL_SHARED_LOCKS_REQUIRED(open_mutex_);
  void Count(Table table, uint64_t size, int sign);
  // Remembers a failure of the database, for Reopen, and returns it.
  absl::Status Note(absl::Status status);
  uint64_t NextTick();

  const std::string folder_;
  const uint64_t size_limit_;

  std::atomic<uint64_t> entries_ = 0;
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<uint64_t> large_bytes_ = 0;  // The part of them that is outside RocksDB.
  std::atomic<uint64_t> evicted_entries_ = 0;
  std::atomic<uint64_t> written_bytes_ = 0;
  std::atomic<uint64_t> clock_ = 0;
  std::atomic<uint64_t> version_ = 0;
  std::atomic<int> long_writes_ = 0;  // Evictions, compactions and large values under way.

  // Shared to use the database, exclusive to replace it.
  absl::Mutex open_mutex_;
  std::unique_ptr<Database> database_ ABSL_GUARDED_BY(open_mutex_);
  absl::Time next_reopen_ ABSL_GUARDED_BY(open_mutex_) = absl::InfinitePast();

  // Makes a change and its book-keeping one step. Readers never take it.
  absl::Mutex write_mutex_ ABSL_ACQUIRED_AFTER(open_mutex_);
  absl::Mutex compact_mutex_ ABSL_ACQUIRED_AFTER(open_mutex_);

  absl::Mutex state_mutex_;
  Uses unsaved_uses_ ABSL_GUARDED_BY(state_mutex_);
  absl::Status failure_ ABSL_GUARDED_BY(state_mutex_);

  absl::Notification closing_;
  std::thread maintainer_;
};

}  // namespace cubind
