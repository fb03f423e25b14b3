#include "server/admin/import.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "base/message.h"
#include "base/os/writers.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "cache/pack/build_times.h"
#include "cache/pack/pack_store.h"

namespace cubind {
namespace {

constexpr uint64_t kBatchSize = uint64_t{1} << 20;
// About what a record takes in the cache beyond what it does in a pack.
constexpr uint64_t kGrowthOfRecord = 100;

// Eviction would begin, and take the pack's own first records.
absl::Status CheckFits(const std::string& name, uint64_t size, uint64_t cache_size) {
  if (size <= cache_size / 10 * 9) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat("the pack ", name, " is too large for a cache of ",
                                            FormatByteSize(cache_size),
                                            "; raise --cache-size, or serve it with CUBIND_PACKS"));
}

// The client may have another view of the file system.
UniqueFd OpenInPlace(const v1::ImportRequest& first) {
  UniqueFd file(open(first.path().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  struct stat info {};
  const bool is_it = fstat(file.get(), &info) == 0 && info.st_dev == first.device() &&
                     info.st_ino == first.inode();
  return is_it ? std::move(file) : UniqueFd();
}

// A pack's index is at its end, so all of it is kept in a nameless file first.
absl::StatusOr<UniqueFd> Spool(Service& service, v1::ImportRequest message,
                               const std::function<bool(v1::ImportRequest&)>& receive,
                               const std::string& name) {
  const auto failure = [&] {
    return ErrnoStatus(absl::StatusCode::kResourceExhausted,
                       "cannot write to the cache folder " + service.config().cache_folder);
  };
  std::string path = service.config().cache_folder + "/.import-XXXXXX";
  UniqueFd file(mkostemp(path.data(), O_CLOEXEC));
  if (!file.valid()) return failure();
  unlink(path.c_str());
  const uint64_t limit = service.tiers().local_store().size_limit();
  uint64_t size = 0;
  for (bool has_more = true; has_more; has_more = receive(message)) {
    CUBIND_RETURN_IF_ERROR(CheckFits(name, size += message.data().size(), limit));
    if (!WriteAll(file.get(), message.data())) return failure();
  }
  return file;
}

absl::StatusOr<std::unique_ptr<PackStore>> Receive(
    Service& service, const Seal& seal, const std::function<bool(v1::ImportRequest&)>& receive,
    std::string& name, BuildTimes& times) {
  v1::ImportRequest first;
  if (!receive(first)) return absl::InvalidArgumentError("no pack was sent");
  name = Printable(first.name());
  const uint64_t limit = service.tiers().local_store().size_limit();
  CUBIND_RETURN_IF_ERROR(PackStore::CheckHeader(first.data(), name));
  CUBIND_RETURN_IF_ERROR(CheckFits(name, first.size(), limit));

  UniqueFd file = service.config().on_demand ? OpenInPlace(first) : UniqueFd();
  if (file.valid()) times = BuildTimes::Beside(first.path());
  if (file.valid() && !seal.finds_forgery()) {
    CUBIND_RETURN_IF_ERROR(CheckWriters(first.path()));
  } else if (!file.valid()) {
    CUBIND_ASSIGN_OR_RETURN(file, Spool(service, std::move(first), receive, name));
  }
  CUBIND_ASSIGN_OR_RETURN(std::unique_ptr<PackStore> pack, PackStore::Open(std::move(file), name));
  CUBIND_RETURN_IF_ERROR(CheckFits(name, pack->size() + pack->records() * kGrowthOfRecord, limit));
  CUBIND_RETURN_IF_ERROR(pack->Check());
  return pack;
}

// Gathers records into fewer writes.
class Batcher {
 public:
  explicit Batcher(Store& store) : store_(store) {}

  absl::Status Add(Table table, const Digest& key, std::string value) {
    size_ += value.size() + kGrowthOfRecord;
    records_.push_back({table, key, values_.emplace_back(std::move(value))});
    return size_ < kBatchSize ? absl::OkStatus() : Flush();
  }

  absl::Status Flush() {
    const absl::Status status = records_.empty() ? absl::OkStatus() : store_.Put(records_);
    records_.clear();
    values_.clear();
    size_ = 0;
    // UNAVAILABLE would have the client send it all again.
    if (status.ok()) return status;
    return absl::ResourceExhaustedError(absl::StrCat("cannot store the pack: ", status.message()));
  }

 private:
  Store& store_;
  std::vector<Record> records_;
  std::deque<std::string> values_;
  uint64_t size_ = 0;
};

// Puts the pack's items first.
std::string MergedList(absl::string_view packed, const records::List& own) {
  records::List list = ParseMessage<records::List>(packed).value_or(records::List());
  for (const std::string& item : own.items()) {
    if (list.items_size() < Shape::kMaxForOneTask && std::ranges::count(list.items(), item) == 0) {
      list.add_items(item);
    }
  }
  return list.SerializeAsString();
}

absl::StatusOr<v1::ImportResponse> Copy(PackStore& pack, const std::string& name,
                                        const BuildTimes& times, Layers& layers,
                                        const Rejections& rejections) {
  Tier& cache = layers.local();
  const auto unseal = [&](const Record& record) -> absl::StatusOr<absl::string_view> {
    if (const auto payload = layers.set().seal.Open(record.table, record.key, record.value)) {
      return *payload;
    }
    return absl::InvalidArgumentError(
        absl::StrCat("the pack ", name, " is forged, or was ", layers.set().seal.Suspicion()));
  };
  for (const Table table : {Table::kEntries, Table::kLists}) {
    CUBIND_RETURN_IF_ERROR(
        pack.ForEach(table, [&](const Record& record) { return unseal(record).status(); }));
  }

  // In this order, a request that comes meanwhile finds all of an entry or nothing.
  Batcher batcher(cache.store());
  CUBIND_RETURN_IF_ERROR(pack.ForEach(Table::kBlobs, [&](const Record& blob) {
    if (Digest::Of(blob.value) != blob.key) {
      return absl::InvalidArgumentError("the pack " + name +
                                        " is forged: a value has another's key");
    }
    return batcher.Add(blob.table, blob.key, std::string(blob.value));
  }));
  v1::ImportResponse counts;
  CUBIND_RETURN_IF_ERROR(pack.ForEach(Table::kEntries, [&](const Record& entry) -> absl::Status {
    counts.set_entries(counts.entries() + 1);
    CUBIND_ASSIGN_OR_RETURN(const absl::string_view payload, unseal(entry));
    // One that is here keeps its build time, unless it has lost a part, or is wrong and the
    // pack's is not.
    auto own = cache.PeekEntry(entry.key);
    auto packed = ParseMessage<records::Entry>(payload);
    if (!packed) return absl::OkStatus();
    if (own && rejections.Cover(entry.key, *own) && !rejections.Cover(entry.key, *packed)) {
      own.reset();
    }
    const auto is_here = [&](absl::string_view digest) {
      return cache.HasBlob(Digest::FromBytes(digest).value_or(Digest()));
    };
    if (own && is_here(own->recipe()) &&
        std::ranges::all_of(own->outputs(), is_here, &records::Output::digest)) {
      counts.set_known_entries(counts.known_entries() + 1);
      return absl::OkStatus();
    }
    packed->set_build_seconds(times.Of(entry.key));
    return batcher.Add(entry.table, entry.key,
                       cache.seal().Close(entry.table, entry.key, packed->SerializeAsString()));
  }));
  CUBIND_RETURN_IF_ERROR(pack.ForEach(Table::kLists, [&](const Record& list) -> absl::Status {
    CUBIND_ASSIGN_OR_RETURN(const absl::string_view payload, unseal(list));
    const std::string merged = MergedList(payload, cache.GetList(list.key));
    return batcher.Add(list.table, list.key, cache.seal().Close(list.table, list.key, merged));
  }));
  CUBIND_RETURN_IF_ERROR(batcher.Flush());
  return counts;
}

}  // namespace

absl::StatusOr<v1::ImportResponse> ImportPack(
    Service& service, Layers& layers, const std::function<bool(v1::ImportRequest&)>& receive) {
  if (layers.set().lacks_seal) return absl::InvalidArgumentError(layers.set().fault.message());
  std::string name;
  BuildTimes times;
  const absl::StatusOr<std::unique_ptr<PackStore>> pack =
      Receive(service, layers.set().seal, receive, name, times);
  absl::StatusOr<v1::ImportResponse> counts =
      pack.ok() ? Copy(**pack, name, times, layers, service.tiers().rejections()) : pack.status();
  const bool is_bad_pack =
      absl::IsDataLoss(counts.status()) || absl::IsFailedPrecondition(counts.status());
  return is_bad_pack ? absl::InvalidArgumentError(counts.status().message()) : counts;
}

}  // namespace cubind
