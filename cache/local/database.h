#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "cache/local/large_values.h"
#include "cache/store.h"

namespace rocksdb {
class ColumnFamilyHandle;
class DB;
class WriteBatch;
}  // namespace rocksdb

namespace cubind {

// The book-keeping for one record.
struct Usage {
  uint64_t size = 0;
  uint64_t last_use = 0;
  uint64_t uses = 0;
  // For people alone. A row of the first release ends before it.
  int64_t last_use_unix_micros = 0;
};

struct UsageRow {
  Table table;
  Digest key;
  Usage usage;
};

// One open RocksDB, and how records lie in and beside it.
// Thread-safe. Damage is reported as DATA_LOSS.
class Database {
 public:
  // Changes to apply together.
  class Batch {
   public:
    explicit Batch(Database& database);
    ~Batch();

    absl::Status Put(const Record& record, const Usage& usage, uint64_t old_size);
    void PutUsage(const UsageRow& row);
    void Erase(const UsageRow& row);
    absl::Status Write();

   private:
    Database& database_;
    std::unique_ptr<rocksdb::WriteBatch> batch_;
    std::vector<std::pair<Table, Digest>> files_to_remove_;
  };

  // `size_limit` scales the buffers and files, so that they stay a small part of the whole.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::string& path,
                                                        uint64_t size_limit, bool is_read_only);
  ~Database();

  absl::StatusOr<std::string> Get(Table table, const Digest& key);
  std::optional<Usage> GetUsage(Table table, const Digest& key);
  absl::Status ForEachUsage(const std::function<void(const UsageRow&)>& visit);
  absl::StatusOr<std::vector<EntryUse>> ListEntries();

  // Frees the disk that erased records still take.
  absl::Status Compact();
  uint64_t TableFileBytes();
  // False once it has been deleted or moved.
  bool IsInPlace() const;
  // How much free disk it needs to write without meeting a full one.
  uint64_t headroom() const { return headroom_; }
  bool is_read_only() const { return is_read_only_; }

 private:
  Database(std::string path, UniqueFd folder);
  bool HasLarge(Table table, const Digest& key);
  rocksdb::ColumnFamilyHandle* Family(Table table) const;
  rocksdb::ColumnFamilyHandle* UsageFamily() const;

  const std::string path_;
  // Files are reached through this, never by `path_`. If the folder is deleted, a later daemon's
  // may be there, and RocksDB would remove its files as obsolete.
  const UniqueFd folder_;
  const std::string own_path_;
  LargeValues large_values_;
  std::unique_ptr<rocksdb::DB> db_;
  std::vector<rocksdb::ColumnFamilyHandle*> families_;
  uint64_t headroom_ = 0;
  bool is_read_only_ = false;
};

}  // namespace cubind
