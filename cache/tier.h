#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "base/blob.h"
#include "base/message.h"
#include "cache/rejections.h"
#include "cache/seal.h"
#include "cache/shape.h"
#include "cache/store.h"
#include "cache/verified_memo.h"
#include "records.pb.h"

namespace cubind {

// The results in one store, with the blobs and recipes behind them. Whatever it returns has been
// verified: a record that fails is counted and reported as absent. Thread-safe.
class Tier {
 public:
  struct Traits {
    // What a hit from it is called.
    v1::Origin origin = v1::ORIGIN_CACHE;
    bool is_read_only = false;
    // Reading it can take a while, so what is found there is copied to the first tier.
    bool is_remote = false;
    // For messages, such as "the pack /opt/app.pack".
    std::string name = "the cache";
    // Also counts its damaged records, if set. It must outlive the tier.
    std::atomic<uint64_t>* damage_total = nullptr;
    // If set, how long an entry took to build, where the entries do not say.
    std::function<double(const Digest& result_key)> build_seconds;
  };

  // `store` must outlive this.
  Tier(Store& store, Seal seal, Traits traits)
      : store_(store), seal_(std::move(seal)), traits_(std::move(traits)) {}
  // For a store that stands in front of `whole`'s, which counts what goes wrong in it.
  Tier(Store& view, Tier& whole)
      : store_(view), seal_(whole.seal_), traits_(whole.traits_), whole_(whole) {}
  // For the daemon's own store.
  explicit Tier(Store& store) : Tier(store, Seal::Checksum(), Traits()) {}

  std::optional<Blob> GetBlob(const Digest& digest);
  std::optional<Blob> GetBlob(absl::string_view digest_bytes);
  // Does not count as a use.
  std::optional<Blob> PeekBlob(absl::string_view digest_bytes);
  bool HasBlob(const Digest& digest) { return store_.Has(Table::kBlobs, digest); }
  void PutBlobs(absl::Span<const Blob> blobs);
  // As Store::PutIfRoom.
  void PutBlobsIfRoom(absl::Span<const Blob> blobs);

  // Reads a blob that holds a message.
  template <typename Message>
  std::optional<Message> GetMessage(absl::string_view digest_bytes) {
    const std::optional<Blob> blob = GetBlob(digest_bytes);
    return blob ? ParseMessage<Message>(blob->data()) : std::nullopt;
  }

  // Counts as a use of the entry, its outputs and its recipe.
  std::optional<records::Entry> GetEntry(const Digest& result_key);
  std::optional<records::Entry> PeekEntry(const Digest& result_key);
  // The shapes of the task's entries that looked at any file, newest first.
  std::vector<Shape> GetShapes(const Digest& task_key);

  // Stores a result with its outputs, and fills in their sizes and `entry.recipe`. Returns whether
  // that worked. A failure is counted and logged, and costs the caller nothing else.
  bool PutResult(const Digest& task_key, const Digest& result_key, const records::Recipe& recipe,
                 absl::Span<const Blob> outputs, records::Entry& entry);

  // Marks the entry for all who read this store, if it has that content.
  void MarkRejected(const Receipt& receipt);

  records::List GetList(const Digest& key);
  // Puts the item first, and cuts the list to `max_items`. It leaves a list alone that it cannot
  // read.
  bool AddToList(const Digest& key, const std::string& item, int max_items);
  // Makes the item the only one.
  bool ReplaceList(const Digest& key, std::string item);

  const Seal& seal() const { return seal_; }
  Store& store() { return store_; }
  const Traits& traits() const { return traits_; }
  uint64_t damaged_records() const { return damaged_records_; }
  uint64_t store_failures() const { return store_failures_; }

 private:
  template <typename Message>
  std::optional<Message> Unseal(Table table, const Digest& key,
                                const absl::StatusOr<std::string>& sealed);
  // What this host cannot sign would take the place of records that others trust.
  bool Put(absl::Span<const Record> records) {
    return seal_.can_sign() && NoteStoring(store_.Put(records));
  }
  bool NoteStoring(const absl::Status& status);
  void DropDamaged(Table table, const Digest& key);

  Store& store_;
  const Seal seal_;
  const Traits traits_;
  Tier& whole_ = *this;
  VerifiedMemo<Blob> recent_blobs_;
  VerifiedMemo<records::Entry> recent_entries_;
  std::atomic<uint64_t> damaged_records_ = 0;
  std::atomic<uint64_t> store_failures_ = 0;
  absl::Mutex mutex_;
  // The lists that are being extended, each by one thread at a time. Two replicas that extend a
  // shared list at once can still lose an item, which costs one more compile.
  absl::flat_hash_set<Digest> busy_lists_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
