#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "cache/store.h"

namespace cubind {

// Values that are kept as a file each. RocksDB would write such a value to its log, hold a copy of
// it in memory, stall other writers while it is flushed, and rewrite it in every compaction.
// Thread-safe.
class LargeValues {
 public:
  static bool IsLarge(uint64_t size) { return size >= uint64_t{1} << 20; }

  explicit LargeValues(std::string folder) : folder_(std::move(folder)) {}

  // Removes the files that a crash left without an owner.
  void Sweep(const std::function<bool(Table, const Digest&)>& is_known);

  absl::StatusOr<std::string> Read(Table table, const Digest& key) const;
  absl::Status Write(const Record& record);
  void Remove(Table table, const Digest& key);

 private:
  std::string PathOf(Table table, const Digest& key) const;

  const std::string folder_;
};

}  // namespace cubind
