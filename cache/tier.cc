#include "cache/tier.h"

#include <bit>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"

namespace cubind {

std::optional<Blob> Tier::GetBlob(const Digest& digest) {
  const std::optional<uint64_t> version = store_.version();
  if (std::optional<Blob> blob = version ? recent_blobs_.Find(digest, *version) : std::nullopt) {
    store_.Touch(Table::kBlobs, digest);
    return blob;
  }
  absl::StatusOr<std::string> data = store_.Get(Table::kBlobs, digest);
  if (!data.ok() && !absl::IsDataLoss(data.status())) return std::nullopt;
  if (data.ok()) {
    Blob blob(*std::move(data));
    if (blob.digest() == digest) {
      if (version) recent_blobs_.Remember(digest, *version, blob, blob.size());
      return blob;
    }
  }
  DropDamaged(Table::kBlobs, digest);
  return std::nullopt;
}

std::optional<Blob> Tier::GetBlob(absl::string_view digest_bytes) {
  const std::optional<Digest> digest = Digest::FromBytes(digest_bytes);
  return digest ? GetBlob(*digest) : std::nullopt;
}

std::optional<Blob> Tier::PeekBlob(absl::string_view digest_bytes) {
  const std::optional<Digest> digest = Digest::FromBytes(digest_bytes);
  if (!digest) return std::nullopt;
  absl::StatusOr<std::string> data = store_.Peek(Table::kBlobs, *digest);
  if (!data.ok() && !absl::IsDataLoss(data.status())) return std::nullopt;
  if (data.ok()) {
    if (Blob blob(*std::move(data)); blob.digest() == *digest) return blob;
  }
  DropDamaged(Table::kBlobs, *digest);
  return std::nullopt;
}

void Tier::PutBlobs(absl::Span<const Blob> blobs) {
  std::vector<Record> records;
  for (const Blob& blob : blobs) {
    if (HasBlob(blob.digest())) {
      store_.Touch(Table::kBlobs, blob.digest());
    } else {
      records.push_back({Table::kBlobs, blob.digest(), blob.data()});
    }
  }
  if (!records.empty()) Put(records);
}

void Tier::PutBlobsIfRoom(absl::Span<const Blob> blobs) {
  std::vector<Record> records;
  for (const Blob& blob : blobs) {
    if (!HasBlob(blob.digest())) records.push_back({Table::kBlobs, blob.digest(), blob.data()});
  }
  if (!records.empty()) store_.PutIfRoom(records);
}

std::optional<records::Entry> Tier::GetEntry(const Digest& result_key) {
  const std::optional<uint64_t> version = store_.version();
  std::optional<records::Entry> entry =
      version ? recent_entries_.Find(result_key, *version) : std::nullopt;
  if (!entry) {
    entry = PeekEntry(result_key);
    if (!entry) return std::nullopt;
    if (version) recent_entries_.Remember(result_key, *version, *entry, entry->ByteSizeLong());
  }
  const auto touch_blob = [&](absl::string_view bytes) {
    if (const auto digest = Digest::FromBytes(bytes)) store_.Touch(Table::kBlobs, *digest);
  };
  store_.Touch(Table::kEntries, result_key);
  for (const records::Output& output : entry->outputs()) touch_blob(output.digest());
  touch_blob(entry->recipe());
  return entry;
}

std::optional<records::Entry> Tier::PeekEntry(const Digest& result_key) {
  auto entry =
      Unseal<records::Entry>(Table::kEntries, result_key, store_.Peek(Table::kEntries, result_key));
  if (entry && traits_.build_seconds) entry->set_build_seconds(traits_.build_seconds(result_key));
  return entry;
}

std::vector<Shape> Tier::GetShapes(const Digest& task_key) {
  return Shape::AllIn(GetList(task_key));
}

bool Tier::PutResult(const Digest& task_key, const Digest& result_key,
                     const records::Recipe& recipe, absl::Span<const Blob> outputs,
                     records::Entry& entry) {
  for (records::Output& output : *entry.mutable_outputs()) {
    for (const Blob& blob : outputs) {
      if (blob.digest().view() == output.digest()) output.set_size(blob.size());
    }
  }
  std::vector<Blob> blobs(outputs.begin(), outputs.end());
  entry.set_recipe(blobs.emplace_back(recipe.SerializeAsString()).digest().bytes());
  const std::optional<Shape> shape = Shape::Of(recipe, blobs);

  // Every blob is written, even one that seems to be there, which mends a damaged copy.
  std::vector<Record> records;
  records.reserve(blobs.size() + 1);
  for (const Blob& blob : blobs) records.push_back({Table::kBlobs, blob.digest(), blob.data()});
  const std::string sealed = seal_.Close(Table::kEntries, result_key, entry.SerializeAsString());
  records.push_back({Table::kEntries, result_key, sealed});
  return Put(records) && (!shape || AddToList(task_key, shape->Item(), Shape::kMaxForOneTask));
}

void Tier::MarkRejected(const Receipt& receipt) {
  std::optional<records::Entry> entry = PeekEntry(receipt.key);
  if (!entry || entry->is_rejected() || Receipt::Of(receipt.key, *entry) != receipt) return;
  entry->set_is_rejected(true);
  Put({{Table::kEntries, receipt.key,
        seal_.Close(Table::kEntries, receipt.key, entry->SerializeAsString())}});
}

records::List Tier::GetList(const Digest& key) {
  return Unseal<records::List>(Table::kLists, key, store_.Get(Table::kLists, key))
      .value_or(records::List());
}

bool Tier::AddToList(const Digest& key, const std::string& item, int max_items) {
  {
    const auto is_free = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
      return !busy_lists_.contains(key);
    };
    const absl::MutexLock lock(&mutex_, absl::Condition(&is_free));
    busy_lists_.insert(key);
  }
  const absl::Cleanup free = [&] {
    const absl::MutexLock lock(&mutex_);
    busy_lists_.erase(key);
  };
  const absl::StatusOr<std::string> sealed = store_.Get(Table::kLists, key);
  if (!sealed.ok() && !absl::IsNotFound(sealed.status()) && !absl::IsDataLoss(sealed.status())) {
    return NoteStoring(sealed.status());
  }
  const auto old = Unseal<records::List>(Table::kLists, key, sealed).value_or(records::List());
  if (!old.items().empty() && old.items(0) == item) return true;
  records::List list;
  list.add_items(item);
  for (const std::string& other : old.items()) {
    if (other != item && list.items_size() < max_items) list.add_items(other);
  }
  return Put({{Table::kLists, key, seal_.Close(Table::kLists, key, list.SerializeAsString())}});
}

bool Tier::ReplaceList(const Digest& key, std::string item) {
  records::List list;
  list.add_items(std::move(item));
  return Put({{Table::kLists, key, seal_.Close(Table::kLists, key, list.SerializeAsString())}});
}

template <typename Message>
std::optional<Message> Tier::Unseal(Table table, const Digest& key,
                                    const absl::StatusOr<std::string>& sealed) {
  if (!sealed.ok() && !absl::IsDataLoss(sealed.status())) return std::nullopt;
  if (const auto payload = sealed.ok() ? seal_.Open(table, key, *sealed) : std::nullopt) {
    if (auto message = ParseMessage<Message>(*payload)) return message;
  }
  DropDamaged(table, key);
  return std::nullopt;
}

// These two log the 1st, 2nd, 4th, 8th time and so on, since the log may share a full disk.
bool Tier::NoteStoring(const absl::Status& status) {
  if (!status.ok() && std::has_single_bit(++whole_.store_failures_)) {
    LogWarning(absl::StrCat("cannot store in the ", traits_.is_remote ? "shared " : "",
                            "cache: ", status.message()));
  }
  return status.ok();
}

void Tier::DropDamaged(Table table, const Digest& key) {
  store_.Erase(table, key);
  if (traits_.damage_total != nullptr) ++*traits_.damage_total;
  if (!std::has_single_bit(++whole_.damaged_records_)) return;
  LogWarning(seal_.is_signature()
                 ? "ignored the shared record " + key.Hex() + " in " + traits_.name +
                       ": it is damaged, forged, or " + seal_.Suspicion()
                 : "dropped the damaged cache record " + key.Hex());
}

}  // namespace cubind
