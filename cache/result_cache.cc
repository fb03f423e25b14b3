#include "cache/result_cache.h"

#include <bit>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "cache/keys.h"

namespace cubind {
namespace {

constexpr char kRecordFormat = 1;
constexpr int kMaxHistory = 16;

// The checksum covers the key, so a sound record in the wrong place fails too.
std::string SealOf(Table table, const Digest& key, absl::string_view payload) {
  const char place[] = {kRecordFormat, static_cast<char>(table)};
  return kRecordFormat +
         Hasher().Raw({place, sizeof place}).Raw(key.view()).Raw(payload).Finish().bytes();
}

template <typename Message>
std::string Seal(Table table, const Digest& key, const Message& message) {
  const std::string payload = message.SerializeAsString();
  return SealOf(table, key, payload) + payload;
}

std::vector<std::string> InputsOf(const records::Recipe& recipe) {
  const records::Task& task = recipe.task();
  std::vector<std::string> digests = {task.compile().text()};
  for (const records::Header& header : task.compile().headers()) digests.push_back(header.digest());
  for (const records::LinkInput& input : task.link().inputs()) digests.push_back(input.digest());
  for (const records::File& file : recipe.client_files().files()) digests.push_back(file.digest());
  return digests;
}

}  // namespace

std::optional<Blob> ResultCache::GetBlob(const Digest& digest) {
  const uint64_t version = local_.version();
  if (std::optional<Blob> blob = recent_blobs_.Find(digest, version)) {
    local_.Touch(Table::kBlobs, digest);
    return blob;
  }
  absl::StatusOr<std::string> data = local_.Get(Table::kBlobs, digest);
  if (!data.ok() && !absl::IsDataLoss(data.status())) return std::nullopt;
  if (data.ok()) {
    Blob blob(*std::move(data));
    if (blob.digest() == digest) {
      recent_blobs_.Remember(digest, version, blob, blob.size());
      return blob;
    }
  }
  Discard(Table::kBlobs, digest);
  return std::nullopt;
}

bool ResultCache::HasBlob(const Digest& digest) { return local_.Has(Table::kBlobs, digest); }

void ResultCache::PutBlobs(absl::Span<const Blob> blobs) {
  std::vector<Record> records;
  for (const Blob& blob : blobs) {
    if (HasBlob(blob.digest())) {
      local_.Touch(Table::kBlobs, blob.digest());
    } else {
      records.push_back({Table::kBlobs, blob.digest(), blob.data()});
    }
  }
  if (!records.empty()) Put(records);
}

std::optional<records::Entry> ResultCache::GetEntry(const Digest& result_key) {
  const uint64_t version = local_.version();
  std::optional<records::Entry> entry = recent_entries_.Find(result_key, version);
  if (!entry) {
    entry = PeekEntry(result_key);
    if (!entry) return std::nullopt;
    recent_entries_.Remember(result_key, version, *entry, entry->ByteSizeLong());
  }
  local_.Touch(Table::kEntries, result_key);
  for (const records::Output& output : entry->outputs()) {
    if (auto digest = Digest::FromBytes(output.digest())) local_.Touch(Table::kBlobs, *digest);
  }
  if (auto recipe = Digest::FromBytes(entry->recipe())) KeepInputs(*recipe);
  return entry;
}

std::optional<records::Entry> ResultCache::PeekEntry(const Digest& result_key) {
  return Unseal<records::Entry>(Table::kEntries, result_key,
                                local_.Peek(Table::kEntries, result_key));
}

std::vector<Shape> ResultCache::GetShapes(const Digest& task_key) {
  return Shape::AllIn(GetList(task_key));
}

std::vector<std::string> ResultCache::GetHistory(const records::Task& task) {
  const records::List list = GetList(HistoryKey(task));
  return {list.items().begin(), list.items().end()};
}

void ResultCache::PutResult(const Digest& task_key, const Digest& result_key,
                            const records::Recipe& recipe, absl::Span<const Blob> outputs,
                            records::Entry& entry) {
  const Blob recipe_blob(recipe.SerializeAsString());
  entry.set_recipe(recipe_blob.digest().bytes());
  std::vector<Blob> blobs(outputs.begin(), outputs.end());
  blobs.push_back(recipe_blob);
  const std::optional<Shape> shape = Shape::Of(recipe, blobs);

  // Every blob is written, even one that seems to be there, which mends a damaged copy.
  std::vector<Record> records;
  records.reserve(blobs.size() + 3);
  for (const Blob& blob : blobs) records.push_back({Table::kBlobs, blob.digest(), blob.data()});
  const std::string sealed_entry = Seal(Table::kEntries, result_key, entry);
  records.push_back({Table::kEntries, result_key, sealed_entry});

  const absl::MutexLock lock(&lists_mutex_);
  const Digest history_key = HistoryKey(recipe.task());
  const std::string history = Seal(Table::kLists, history_key,
                                   WithFirst(entry.recipe(), GetList(history_key), kMaxHistory));
  records.push_back({Table::kLists, history_key, history});
  const std::string shapes =
      shape ? Seal(Table::kLists, task_key, shape->PutFirstIn(GetList(task_key))) : "";
  if (shape) records.push_back({Table::kLists, task_key, shapes});
  Put(records);
}

template <typename Message>
std::optional<Message> ResultCache::Unseal(Table table, const Digest& key,
                                           absl::StatusOr<std::string> sealed) {
  if (!sealed.ok() && !absl::IsDataLoss(sealed.status())) return std::nullopt;
  if (sealed.ok()) {
    const absl::string_view payload = absl::ClippedSubstr(*sealed, 1 + Digest::kSize);
    if (sealed->starts_with(SealOf(table, key, payload))) {
      if (auto message = ParseMessage<Message>(payload)) return message;
    }
  }
  Discard(table, key);
  return std::nullopt;
}

records::List ResultCache::GetList(const Digest& key) {
  return Unseal<records::List>(Table::kLists, key, local_.Get(Table::kLists, key))
      .value_or(records::List());
}

void ResultCache::Put(absl::Span<const Record> records) {
  const absl::Status status = local_.Put(records);
  // Logs the 1st, 2nd, 4th, 8th failure and so on, since the log may share the full disk.
  if (!status.ok() && std::has_single_bit(++store_failures_)) {
    LogWarning(absl::StrCat("cannot store in the cache: ", status.message()));
  }
}

// A hit reads none of an entry's inputs, yet `warm` needs them. So once eviction is near, they
// count as used each time a quarter of the cache has turned over.
void ResultCache::KeepInputs(const Digest& recipe_digest) {
  local_.Touch(Table::kBlobs, recipe_digest);
  if (local_.totals().bytes < local_.size_limit() / 2) return;
  {
    const absl::MutexLock lock(&kept_mutex_);
    const uint64_t turnover = local_.turnover();
    if (std::exchange(kept_at_turnover_, turnover) != turnover) kept_recipes_.clear();
    if (!kept_recipes_.insert(recipe_digest).second) return;
  }
  const auto recipe = GetMessage<records::Recipe>(recipe_digest.view());
  if (!recipe) return;
  for (const std::string& input : InputsOf(*recipe)) {
    if (auto digest = Digest::FromBytes(input)) local_.Touch(Table::kBlobs, *digest);
  }
}

void ResultCache::Discard(Table table, const Digest& key) {
  ++damaged_records_;
  LogWarning("dropped the damaged cache record " + key.Hex());
  local_.Erase(table, key);
}

}  // namespace cubind
