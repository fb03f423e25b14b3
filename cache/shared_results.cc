#include "cache/shared_results.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <bit>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/message.h"

namespace cubind {

std::optional<SharedResults::Result> SharedResults::GetResult(const Digest& result_key) {
  std::optional<records::Entry> entry = GetSealed<records::Entry>(Table::kEntries, result_key);
  if (!entry) return std::nullopt;
  Result result{.entry = *std::move(entry)};
  const std::optional<Blob> recipe_blob = GetBlob(result.entry.recipe());
  auto recipe = recipe_blob ? ParseMessage<records::Recipe>(recipe_blob->data()) : std::nullopt;
  if (!recipe) return std::nullopt;
  result.recipe = *std::move(recipe);
  for (const records::Output& output : result.entry.outputs()) {
    std::optional<Blob> blob = GetBlob(output.digest());
    if (!blob) return std::nullopt;
    result.outputs.push_back(*std::move(blob));
  }
  return result;
}

std::vector<Shape> SharedResults::GetShapes(const Digest& task_key) {
  return Shape::AllIn(GetList(task_key));
}

std::optional<Blob> SharedResults::GetBlob(absl::string_view digest_bytes) {
  const std::optional<Digest> digest = Digest::FromBytes(digest_bytes);
  if (!digest) return std::nullopt;
  absl::StatusOr<std::string> data = store_.Get(Table::kBlobs, *digest);
  if (!data.ok() && !absl::IsDataLoss(data.status())) return std::nullopt;
  if (data.ok()) {
    Blob blob(*std::move(data));
    if (blob.digest() == *digest) return blob;
  }
  Reject(*digest);
  return std::nullopt;
}

absl::Status SharedResults::PutResult(const Digest& task_key, const Digest& result_key,
                                      Result result) {
  const records::Recipe& recipe = result.recipe;
  std::vector<Blob> blobs = std::move(result.outputs);
  result.entry.set_recipe(blobs.emplace_back(recipe.SerializeAsString()).digest().bytes());
  const std::optional<Shape> shape = Shape::Of(recipe, blobs);

  std::vector<Record> records;
  records.reserve(blobs.size() + 1);
  for (const Blob& blob : blobs) records.push_back({Table::kBlobs, blob.digest(), blob.data()});
  const std::string entry = Seal(Table::kEntries, result_key, result.entry.SerializeAsString());
  records.push_back({Table::kEntries, result_key, entry});
  if (absl::Status status = store_.Put(records); !status.ok() || !shape) return status;
  // Two replicas that extend the list at once can lose a shape, which costs one more compile.
  const std::string list = shape->PutFirstIn(GetList(task_key)).SerializeAsString();
  return store_.Put({{Table::kLists, task_key, Seal(Table::kLists, task_key, list)}});
}

// The HMAC covers the table and the key, so a sound record cannot be moved to another place.
std::string SharedResults::Seal(Table table, const Digest& key, absl::string_view payload) const {
  const Digest content = Hasher()
                             .Field("shared table", std::string(1, static_cast<char>(table)))
                             .Field("key", key.view())
                             .Field("payload", payload)
                             .Finish();
  std::string sealed(Digest::kSize, '\0');
  if (HMAC(EVP_sha256(), secret_.data(), static_cast<int>(secret_.size()),
           reinterpret_cast<const unsigned char*>(content.view().data()), Digest::kSize,
           reinterpret_cast<unsigned char*>(sealed.data()), nullptr) == nullptr) {
    throw std::runtime_error("OpenSSL has no HMAC-SHA-256");
  }
  absl::StrAppend(&sealed, payload);
  return sealed;
}

template <typename Message>
std::optional<Message> SharedResults::GetSealed(Table table, const Digest& key) {
  const absl::StatusOr<std::string> sealed = store_.Get(table, key);
  if (!sealed.ok() && !absl::IsDataLoss(sealed.status())) return std::nullopt;
  if (sealed.ok() && sealed->size() >= Digest::kSize) {
    const absl::string_view payload = absl::ClippedSubstr(*sealed, Digest::kSize);
    if (CRYPTO_memcmp(Seal(table, key, payload).data(), sealed->data(), Digest::kSize) == 0) {
      if (auto message = ParseMessage<Message>(payload)) return message;
    }
  }
  Reject(key);
  return std::nullopt;
}

records::List SharedResults::GetList(const Digest& key) {
  return GetSealed<records::List>(Table::kLists, key).value_or(records::List());
}

// The record is not erased: it may be sound under another replica's secret, and the compile that
// follows replaces it.
void SharedResults::Reject(const Digest& key) {
  if (!std::has_single_bit(++rejected_records_)) return;
  LogWarning(absl::StrCat("ignored the record ", key.Hex(),
                          " in the shared cache: it is damaged, forged, or from a replica with "
                          "another --shared-cache-secret-file"));
}

}  // namespace cubind
