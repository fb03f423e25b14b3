#include "cache/itinerary/itinerary.h"

#include <algorithm>

#include "absl/time/clock.h"

namespace cubind {
namespace {

using Stop = records::Itinerary::Stop;

constexpr int kMaxStops = 20'000;
// A copy saves a request, but is fetched whether or not it is needed.
constexpr size_t kLargestCopy = size_t{128} << 10;
constexpr uint64_t kMaxCopiedBytes = uint64_t{16} << 20;
constexpr uint32_t kMaxAge = 16;
// With fewer, reading the itinerary saves nothing.
constexpr int kMinEntries = 3;

RecordName NameOf(const Stop& stop) {
  return {static_cast<Table>(stop.table()), Digest::FromBytes(stop.key()).value_or(Digest())};
}

Digest StateOf(const Stop& stop) {
  return NameOf(stop).first == Table::kLists ? Digest::Of(stop.value()) : Digest();
}

absl::flat_hash_map<RecordName, Digest> StatesIn(const records::Itinerary& itinerary) {
  absl::flat_hash_map<RecordName, Digest> states;
  for (const Stop& stop : itinerary.stops()) states[NameOf(stop)] = StateOf(stop);
  return states;
}

bool Covers(const absl::flat_hash_map<RecordName, Digest>& states, const Stop& stop) {
  const auto found = states.find(NameOf(stop));
  return found != states.end() && found->second == StateOf(stop);
}

// Other hosts run other ranks of the program, and a host that is warm needs only a part.
void AddEarlier(records::Itinerary earlier, records::Itinerary& itinerary) {
  const auto known = StatesIn(itinerary);
  uint64_t copied = 0;
  for (const Stop& stop : itinerary.stops()) copied += stop.value().size();
  for (Stop& stop : *earlier.mutable_stops()) {
    if (itinerary.stops_size() >= kMaxStops) break;
    if (known.contains(NameOf(stop)) || stop.age() >= kMaxAge) continue;
    copied += stop.value().size();
    if (copied > kMaxCopiedBytes) stop.clear_value();
    stop.set_age(stop.age() + 1);
    *itinerary.add_stops() = std::move(stop);
  }
}

}  // namespace

Itinerary::Itinerary(Tier& shared, Errands& fetches, const Keys& keys)
    : shared_(shared),
      keys_(keys),
      prefetched_store_(std::make_shared<PrefetchedStore>(shared.store(), fetches)) {}

Tier& Itinerary::Prefetched(Store& local) {
  absl::call_once(load_, [&] {
    records::Itinerary stored = Read(keys_.of_command);
    // Its arguments may hold the name of a pod.
    if (stored.stops().empty()) {
      const records::List namesake = shared_.GetList(keys_.of_name);
      for (const std::string& item : namesake.items()) {
        if (const std::optional<Digest> key = Digest::FromBytes(item)) stored = Read(*key);
      }
    }
    {
      const absl::MutexLock lock(&mutex_);
      stored_ = StatesIn(stored);
    }
    prefetched_store_->Fill(std::move(stored), local);
  });
  return prefetched_;
}

records::Itinerary Itinerary::Read(const Digest& key) {
  const records::List list = shared_.GetList(key);
  if (list.items().empty()) return {};
  return ParseMessage<records::Itinerary>(list.items(0)).value_or(records::Itinerary());
}

void Itinerary::Note(const Record& record) {
  const absl::MutexLock lock(&mutex_);
  const RecordName name{record.table, record.key};
  if (needed_.stops_size() == kMaxStops && !positions_.contains(name)) return;
  const auto [position, is_new] = positions_.try_emplace(name, needed_.stops_size());
  Stop& stop = is_new ? *needed_.add_stops() : *needed_.mutable_stops(position->second);
  stop.set_table(static_cast<uint32_t>(record.table));
  stop.set_key(record.key.bytes());
  stop.set_size(record.value.size());
  copied_bytes_ -= stop.value().size();
  stop.clear_value();
  if (record.table != Table::kEntries && record.value.size() <= kLargestCopy &&
      copied_bytes_ + record.value.size() <= kMaxCopiedBytes) {
    stop.set_value(record.value.data(), record.value.size());
    copied_bytes_ += record.value.size();
  }
  if (Covers(stored_, stop)) return;
  const absl::Time now = absl::Now();
  news_ = {std::min(news_.first, now), now, copied_bytes_};
}

Itinerary::News Itinerary::news() {
  const absl::MutexLock lock(&mutex_);
  return news_;
}

void Itinerary::Save() {
  records::Itinerary itinerary;
  {
    const absl::MutexLock lock(&mutex_);
    if (std::exchange(news_, {}).first == absl::InfiniteFuture()) return;
    itinerary = needed_;
    for (const Stop& stop : needed_.stops()) stored_[NameOf(stop)] = StateOf(stop);
  }
  if (!shared_.store().health().ok()) return;
  records::Itinerary earlier = Read(keys_.of_command);
  // It may have been written since, by a host that started with this one.
  const auto is_known = [known = StatesIn(earlier)](const Stop& stop) {
    return Covers(known, stop);
  };
  if (std::ranges::all_of(itinerary.stops(), is_known)) return;
  AddEarlier(std::move(earlier), itinerary);
  const auto is_entry = [](const Stop& stop) { return NameOf(stop).first == Table::kEntries; };
  if (std::ranges::count_if(itinerary.stops(), is_entry) < kMinEntries) return;
  if (shared_.ReplaceList(keys_.of_command, itinerary.SerializeAsString())) {
    shared_.ReplaceList(keys_.of_name, keys_.of_command.bytes());
  }
}

absl::StatusOr<std::string> Itinerary::NotingStore::Get(Table table, const Digest& key) {
  absl::StatusOr<std::string> value = store_.Get(table, key);
  if (value.ok()) itinerary_.Note({table, key, *value});
  return value;
}

absl::StatusOr<std::string> Itinerary::NotingStore::Peek(Table table, const Digest& key) {
  absl::StatusOr<std::string> value = store_.Peek(table, key);
  if (value.ok()) itinerary_.Note({table, key, *value});
  return value;
}

absl::Status Itinerary::NotingStore::Put(absl::Span<const Record> records) {
  absl::Status status = store_.Put(records);
  for (const Record& record : records) {
    itinerary_.prefetched_store_->Erase(record.table, record.key);
    if (status.ok()) itinerary_.Note(record);
  }
  return status;
}

// A damaged record must leave no copy.
void Itinerary::NotingStore::Erase(Table table, const Digest& key) {
  itinerary_.prefetched_store_->Erase(table, key);
  itinerary_.Note({table, key, ""});
}

}  // namespace cubind
