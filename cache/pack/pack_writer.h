#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "cache/pack/pack_format.h"

namespace cubind {

// Writes a pack from front to back. The same records in the same order give the same bytes.
class PackWriter {
 public:
  using Sink = std::function<absl::Status(absl::string_view)>;

  // `sink` gets the bytes in pieces of at most 1 MiB.
  explicit PackWriter(Sink sink);

  bool Has(Table table, const Digest& key) const { return added_.contains({table, key}); }
  // Skips a record that it has.
  absl::Status Add(const Record& record);
  absl::Status Finish();

 private:
  absl::Status Write(absl::string_view bytes);

  const Sink sink_;
  std::string buffer_;
  uint64_t size_ = pack::kHeaderSize;
  Hasher checksum_;
  std::vector<pack::Row> rows_;
  absl::flat_hash_set<std::pair<Table, Digest>> added_;
};

}  // namespace cubind
