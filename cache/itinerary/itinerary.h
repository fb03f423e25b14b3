#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/base/call_once.h"
#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "cache/itinerary/prefetched_store.h"
#include "cache/tier.h"

namespace cubind {

// What one program needs from a shared tier for one target. The tier remembers it, so that the next
// host can fetch it all at its first miss. Thread-safe.
class Itinerary {
 public:
  struct Keys {
    // The list that holds it.
    Digest of_command;
    // A list that holds the first key of the latest program with this name.
    Digest of_name;
  };

  // `shared` and `fetches` must outlive this.
  Itinerary(Tier& shared, Errands& fetches, const Keys& keys);

  // What earlier runs needed. The first call reads that, and starts to fetch what `local` lacks.
  Tier& Prefetched(Store& local);
  // The shared tier itself. What is read or written through either is noted.
  Tier& direct() { return direct_; }

  // Since when it has records that the stored itinerary lacks, and when the latest came.
  struct News {
    absl::Time first = absl::InfiniteFuture();
    absl::Time last = absl::InfiniteFuture();
    uint64_t bytes = 0;
  };
  News news();
  // Adds them to the stored one.
  void Save();

  const Keys& keys() const { return keys_; }

 private:
  class NotingStore : public Store {
   public:
    NotingStore(Itinerary& itinerary, Store& store) : itinerary_(itinerary), store_(store) {}

    absl::StatusOr<std::string> Get(Table table, const Digest& key) override;
    absl::StatusOr<std::string> Peek(Table table, const Digest& key) override;
    absl::Status Put(absl::Span<const Record> records) override;
    void Touch(Table table, const Digest& key) override { store_.Touch(table, key); }
    void Erase(Table table, const Digest& key) override;

   private:
    Itinerary& itinerary_;
    Store& store_;
  };

  records::Itinerary Read(const Digest& key);
  void Note(const Record& record);

  Tier& shared_;
  const Keys keys_;
  const std::shared_ptr<PrefetchedStore> prefetched_store_;
  NotingStore noting_prefetched_{*this, *prefetched_store_};
  NotingStore noting_shared_{*this, shared_.store()};
  Tier prefetched_{noting_prefetched_, shared_};
  Tier direct_{noting_shared_, shared_};
  absl::once_flag load_;

  absl::Mutex mutex_;
  // What the stored itinerary has, with the digest of each list, since those change.
  absl::flat_hash_map<RecordName, Digest> stored_ ABSL_GUARDED_BY(mutex_);
  records::Itinerary needed_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<RecordName, int> positions_ ABSL_GUARDED_BY(mutex_);
  uint64_t copied_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  News news_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
