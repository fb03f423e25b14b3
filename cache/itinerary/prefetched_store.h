#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/node_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "cache/errands.h"
#include "cache/store.h"
#include "records.pb.h"

namespace cubind {

using RecordName = std::pair<Table, Digest>;

// The records of an itinerary, in memory or on their way there from a shared store. It has no
// others, and what it has may be out of date.
class PrefetchedStore : public Store, public std::enable_shared_from_this<PrefetchedStore> {
 public:
  // Both must outlive this.
  PrefetchedStore(Store& shared, Errands& fetches) : shared_(shared), fetches_(fetches) {}

  // Starts to fetch what the itinerary holds no copy of, unless `local` has it.
  void Fill(records::Itinerary itinerary, Store& local);

  // Waits for a record that is on its way, until such waits have added up to seconds.
  absl::StatusOr<std::string> Get(Table table, const Digest& key) override;
  absl::Status Put(absl::Span<const Record> /*records*/) override {
    return absl::UnimplementedError("it is only read");
  }
  void Touch(Table table, const Digest& key) override;
  void Erase(Table table, const Digest& key) override;

 private:
  struct Slot {
    enum class State { kWanted, kOnItsWay, kHere, kGone } state = State::kWanted;
    std::string value;
  };

  void Fetch(const RecordName& name);

  Store& shared_;
  Errands& fetches_;
  absl::Mutex mutex_;
  absl::node_hash_map<RecordName, Slot> slots_ ABSL_GUARDED_BY(mutex_);
  absl::Duration patience_ ABSL_GUARDED_BY(mutex_) = absl::Seconds(2);
};

}  // namespace cubind
