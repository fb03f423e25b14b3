#include "cache/itinerary/prefetched_store.h"

#include <vector>

#include "absl/time/clock.h"

namespace cubind {
namespace {

constexpr uint64_t kMaxFetchedBytes = uint64_t{256} << 20;
constexpr double kSlowestFetchPerSecond = 10e6;
// A hit is copied to the local database, so a large blob is read once.
constexpr size_t kLargestKeptValue = size_t{256} << 10;
// What each record adds to the time that a program may wait for them all.
constexpr absl::Duration kPatienceForOne = absl::Milliseconds(2);

}  // namespace

void PrefetchedStore::Fill(records::Itinerary itinerary, Store& local) {
  uint64_t room = kMaxFetchedBytes;
  for (records::Itinerary::Stop& stop : *itinerary.mutable_stops()) {
    const std::optional<Digest> key = Digest::FromBytes(stop.key());
    const auto table = static_cast<Table>(stop.table());
    const bool is_copy =
        table != Table::kEntries && (!stop.value().empty() || key == Digest::Of(""));
    if (!key || (table != Table::kEntries && table != Table::kBlobs && table != Table::kLists) ||
        (!is_copy && (stop.size() > room || (table != Table::kLists && local.Has(table, *key))))) {
      continue;
    }
    const RecordName name{table, *key};
    {
      const absl::MutexLock lock(&mutex_);
      slots_[name] = is_copy ? Slot{Slot::State::kHere, std::move(*stop.mutable_value())} : Slot();
      if (is_copy) continue;
      patience_ += kPatienceForOne +
                   absl::Seconds(static_cast<double>(stop.size()) / kSlowestFetchPerSecond);
    }
    room -= stop.size();
    fetches_.Add(*key, stop.size(), [weak = weak_from_this(), name] {
      if (const std::shared_ptr<PrefetchedStore> self = weak.lock()) self->Fetch(name);
    });
  }
}

void PrefetchedStore::Fetch(const RecordName& name) {
  Slot* slot = nullptr;
  {
    const absl::MutexLock lock(&mutex_);
    slot = &slots_.at(name);
    if (slot->state != Slot::State::kWanted) return;
    slot->state = Slot::State::kOnItsWay;
  }
  absl::StatusOr<std::string> value = shared_.PeekInBackground(name.first, name.second);
  const absl::MutexLock lock(&mutex_);
  if (slot->state != Slot::State::kOnItsWay) return;
  *slot = value.ok() ? Slot{Slot::State::kHere, *std::move(value)} : Slot{Slot::State::kGone};
}

absl::StatusOr<std::string> PrefetchedStore::Get(Table table, const Digest& key) {
  const absl::MutexLock lock(&mutex_);
  const auto found = slots_.find(RecordName{table, key});
  if (found == slots_.end()) return absl::NotFoundError("");
  Slot& slot = found->second;
  if (slot.state == Slot::State::kWanted) {
    // Its turn may be far off.
    slot.state = Slot::State::kGone;
    mutex_.Unlock();
    absl::StatusOr<std::string> value = shared_.Get(table, key);
    mutex_.Lock();
    if (!value.ok()) return absl::NotFoundError("");
    slot = {Slot::State::kHere, *std::move(value)};
  }
  if (slot.state == Slot::State::kOnItsWay && shared_.health().ok()) {
    const auto has_come = [&] { return slot.state != Slot::State::kOnItsWay; };
    const absl::Time start = absl::Now();
    mutex_.AwaitWithTimeout(absl::Condition(&has_come), patience_);
    patience_ -= absl::Now() - start;
  }
  if (slot.state != Slot::State::kHere) return absl::NotFoundError("");
  if (slot.value.size() <= kLargestKeptValue) return slot.value;
  return std::exchange(slot, {Slot::State::kGone}).value;
}

void PrefetchedStore::Touch(Table table, const Digest& key) {
  if (!shared_.evicts_by_use()) return;
  fetches_.Add(key, 0, [&shared = shared_, table, key] { shared.Touch(table, key); });
}

void PrefetchedStore::Erase(Table table, const Digest& key) {
  const absl::MutexLock lock(&mutex_);
  const auto found = slots_.find(RecordName{table, key});
  if (found != slots_.end()) found->second = {Slot::State::kGone};
}

}  // namespace cubind
