#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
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

// Keeps values until it needs their room. It does not verify them. Thread-safe.
class Store {
 public:
  virtual ~Store() = default;

  // Fails with NOT_FOUND if there is none, and with DATA_LOSS if it is damaged.
  virtual absl::StatusOr<std::string> Get(Table table, const Digest& key) = 0;

  // Stores the records in order, so that a reader who sees one also sees those before it.
  virtual absl::Status Put(absl::Span<const Record> records) = 0;
};

}  // namespace cubind
