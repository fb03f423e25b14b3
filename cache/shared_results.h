#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "base/blob.h"
#include "cache/shape.h"
#include "cache/store.h"
#include "records.pb.h"

namespace cubind {

// Results in a store that others can write to. Entries and lists carry an HMAC under `secret`,
// and name every blob by its digest. Whatever fails either check is counted and reported as
// absent. Thread-safe.
class SharedResults {
 public:
  struct Result {
    records::Entry entry;
    records::Recipe recipe;
    // One for each output of the entry.
    std::vector<Blob> outputs;
  };

  // With an empty secret, the HMAC finds damage but no forgery.
  SharedResults(Store& store, std::string secret) : store_(store), secret_(std::move(secret)) {}

  std::optional<Result> GetResult(const Digest& result_key);
  // The shapes of the task's entries that looked at any file, newest first.
  std::vector<Shape> GetShapes(const Digest& task_key);
  std::optional<Blob> GetBlob(absl::string_view digest_bytes);

  absl::Status PutResult(const Digest& task_key, const Digest& result_key, Result result);

  uint64_t rejected_records() const { return rejected_records_; }

 private:
  std::string Seal(Table table, const Digest& key, absl::string_view payload) const;
  template <typename Message>
  std::optional<Message> GetSealed(Table table, const Digest& key);
  records::List GetList(const Digest& key);
  void Reject(const Digest& key);

  Store& store_;
  const std::string secret_;
  std::atomic<uint64_t> rejected_records_ = 0;
};

}  // namespace cubind
