#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "base/digest.h"

namespace cubind {

enum class Table : char {
  kEntries = 'e',  // A result's key, to what it yielded.
  kBlobs = 'b',    // A digest, to its bytes.
  kLists = 'l',    // Short lists that lead from a request to its entries.
};

struct Record {
  Table table;
  Digest key;
  absl::string_view value;
};

// An entry's key, and what its store knows of its use.
struct EntryUse {
  Digest key;
  uint64_t uses = 0;
  absl::Time last_use = absl::InfinitePast();
};

// Keeps values until it needs their room. It does not verify them. Thread-safe.
class Store {
 public:
  virtual ~Store() = default;

  // Fails with NOT_FOUND if there is none, and with DATA_LOSS if it is damaged.
  virtual absl::StatusOr<std::string> Get(Table table, const Digest& key) = 0;
  // Stores the records in order, so that a reader who sees one also sees those before it.
  virtual absl::Status Put(absl::Span<const Record> records) = 0;

  // As Peek, for what no program is waiting for yet.
  virtual absl::StatusOr<std::string> PeekInBackground(Table table, const Digest& key) {
    return Peek(table, key);
  }
  virtual bool Has(Table table, const Digest& key) { return Peek(table, key).ok(); }
  // Why it cannot be used in full now, if so.
  virtual absl::Status health() { return absl::OkStatus(); }
  // What its user should hear now. It may work in part even so.
  virtual absl::Status complaint() { return health(); }
  // Calls to what is behind it that have failed.
  virtual uint64_t failures() const { return 0; }

  // ---- At a user's word. These may take long ----

  // The same as `health`, after trying it out.
  virtual absl::Status Check() { return health(); }
  // In no order. Empty for a store that cannot be listed.
  virtual absl::StatusOr<std::vector<EntryUse>> ListEntries() { return std::vector<EntryUse>(); }
  // Succeeds if it is gone, or was not there.
  virtual absl::Status RemoveEntry(const Digest& /*key*/) {
    return absl::UnimplementedError("it is only read");
  }
  virtual absl::Status RemoveAll() { return absl::UnimplementedError("it cannot be emptied"); }

  // ---- For a store that evicts by use. Get counts as one ----

  virtual bool evicts_by_use() const { return false; }
  virtual absl::StatusOr<std::string> Peek(Table table, const Digest& key) {
    return Get(table, key);
  }
  virtual void Touch(Table /*table*/, const Digest& /*key*/) {}
  // Stores what may never be needed: only if that evicts nothing, and as the first to be evicted.
  virtual void PutIfRoom(absl::Span<const Record> /*records*/) {}

  // ---- For a store that nobody else writes to ----

  // Drops a record that failed verification. In a shared store it may be sound for another reader.
  virtual void Erase(Table /*table*/, const Digest& /*key*/) {}
  // Changes after an entry or blob has been removed or replaced, so that readers may remember them.
  virtual std::optional<uint64_t> version() const { return std::nullopt; }
};

}  // namespace cubind
