#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cache/local/database.h"
#include "cache/store.h"
#include "cache/use_counts.h"

namespace cubind {

// A cache folder that is only read, such as one in an image or another user's. It has what the
// folder had when it was opened, takes no lock, and writes nothing there.
class BakedStore : public Store {
 public:
  static bool IsCacheFolder(const std::string& folder);
  static absl::StatusOr<std::unique_ptr<BakedStore>> Open(const std::string& folder);

  absl::StatusOr<std::string> Get(Table table, const Digest& key) override;
  absl::Status Put(absl::Span<const Record> records) override;
  void Touch(Table table, const Digest& key) override;
  std::optional<uint64_t> version() const override { return 0; }
  absl::StatusOr<std::vector<EntryUse>> ListEntries() override;

  // Whether its owner has written to it since. A busy owner is not followed so closely that
  // opening it would take more than a tenth of the time.
  bool IsOutdated() const;

 private:
  explicit BakedStore(const std::string& folder) : database_path_(folder + "/db") {}

  const std::string database_path_;
  std::unique_ptr<Database> database_;
  // The database's folder and its logs, as they were before it was opened.
  std::vector<std::pair<std::string, std::optional<FileStamp>>> stamps_;
  std::chrono::steady_clock::time_point fresh_until_;
  UseCounts uses_;
};

}  // namespace cubind
