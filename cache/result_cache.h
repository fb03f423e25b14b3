#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "base/blob.h"
#include "base/message.h"
#include "cache/local_store.h"
#include "cache/shape.h"
#include "cache/verified_memo.h"
#include "records.pb.h"

namespace cubind {

// Results, and the blobs and recipes behind them. Whatever it returns has been verified: a
// damaged record is counted, erased and reported as absent. Thread-safe.
class ResultCache {
 public:
  explicit ResultCache(LocalStore& local) : local_(local) {}

  std::optional<Blob> GetBlob(const Digest& digest);
  bool HasBlob(const Digest& digest);
  void PutBlobs(absl::Span<const Blob> blobs);

  // Reads a blob that holds a message.
  template <typename Message>
  std::optional<Message> GetMessage(absl::string_view digest_bytes) {
    const std::optional<Digest> digest = Digest::FromBytes(digest_bytes);
    const std::optional<Blob> blob = digest ? GetBlob(*digest) : std::nullopt;
    return blob ? ParseMessage<Message>(blob->data()) : std::nullopt;
  }

  // Counts as a use of the entry, and of everything stored with it.
  std::optional<records::Entry> GetEntry(const Digest& result_key);
  std::optional<records::Entry> PeekEntry(const Digest& result_key);

  // The shapes of the task's entries that looked at any file, newest first.
  std::vector<Shape> GetShapes(const Digest& task_key);
  // The digests of recent recipes of the same name, newest first.
  std::vector<std::string> GetHistory(const records::Task& task);

  // Stores a result with its outputs, and fills in `entry.recipe`. A failure is counted and
  // logged, and costs the caller nothing else.
  void PutResult(const Digest& task_key, const Digest& result_key, const records::Recipe& recipe,
                 absl::Span<const Blob> outputs, records::Entry& entry);

  LocalStore& local() { return local_; }
  uint64_t damaged_records() const { return damaged_records_; }
  uint64_t store_failures() const { return store_failures_; }

 private:
  template <typename Message>
  std::optional<Message> Unseal(Table table, const Digest& key, absl::StatusOr<std::string> sealed);
  records::List GetList(const Digest& key);
  void Put(absl::Span<const Record> records);
  void KeepInputs(const Digest& recipe_digest);
  void Discard(Table table, const Digest& key);

  LocalStore& local_;
  VerifiedMemo<Blob> recent_blobs_;
  VerifiedMemo<records::Entry> recent_entries_;
  std::atomic<uint64_t> damaged_records_ = 0;
  std::atomic<uint64_t> store_failures_ = 0;

  // Makes reading, extending and writing a list one step.
  absl::Mutex lists_mutex_;

  absl::Mutex kept_mutex_;
  uint64_t kept_at_turnover_ ABSL_GUARDED_BY(kept_mutex_) = 0;
  absl::flat_hash_set<Digest> kept_recipes_ ABSL_GUARDED_BY(kept_mutex_);
};

}  // namespace cubind
