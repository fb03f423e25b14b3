#include "server/admin/export.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "base/manifest/path_condition.h"
#include "base/message.h"
#include "base/status.h"
#include "cache/pack/build_times.h"
#include "server/admin/catalogue.h"

namespace cubind {
namespace {

// Leaves only what the key covers. The rest tells of the client that happened to ask first.
void Normalise(records::Manifest& manifest) {
  absl::flat_hash_map<uint64_t, uint64_t> numbers;
  for (records::File& file : *manifest.mutable_files()) {
    if (!file.read()) file.clear_digest();
    file.set_identity(file.kind() == v1::FILE_KIND_MISSING
                          ? 0
                          : numbers.try_emplace(file.identity(), numbers.size() + 1).first->second);
  }
}

// Without sources there is no `warm`, which needs the first client's real names.
void ForgetUnusedNames(records::Recipe& recipe) {
  const auto is_term = [](const records::File& file) {
    return PathCondition::FromPath(file.path()) || absl::EndsWith(file.path(), "/.");
  };
  if (std::ranges::none_of(recipe.client_files().files(), is_term)) recipe.clear_real_names();
}

class Exporter {
 public:
  Exporter(Service& service, Layers& layers, bool with_sources, PackWriter::Sink sink)
      : salt_(service.config().salt),
        rejections_(service.tiers().rejections()),
        layers_(layers),
        with_sources_(with_sources),
        writer_(std::move(sink)) {}

  // Returns the digest of its recipe in the pack. Fails with NOT_FOUND if it is left out.
  absl::StatusOr<Digest> Add(StoredEntry stored, Tier& tier, bool is_part = false);
  absl::Status Finish();
  uint64_t entries() const { return recipes_.size(); }
  BuildTimes& times() { return times_; }

 private:
  // Adds the entry that made an input of another, and puts its recipe's new digest in `recipe`.
  absl::Status AddMaker(std::string& recipe);
  absl::Status AddBlob(const Blob& blob) {
    return writer_.Add({Table::kBlobs, blob.digest(), blob.data()});
  }
  absl::Status AddSealed(Table table, const Digest& key, const std::string& message) {
    return writer_.Add({table, key, layers_.set().seal.Close(table, key, message)});
  }
  void AddToList(const Digest& key, const std::string& item);

  const std::string& salt_;
  const Rejections& rejections_;
  Layers& layers_;
  const bool with_sources_;
  PackWriter writer_;
  BuildTimes times_;
  absl::flat_hash_map<Digest, Digest> recipes_;
  std::map<Digest, records::List> lists_;
};

absl::StatusOr<Digest> Exporter::Add(StoredEntry stored, Tier& tier, bool is_part) {
  if (const auto known = recipes_.find(stored.key); known != recipes_.end()) return known->second;
  const bool is_served = stored.IsServed(salt_);
  // What is not served goes in only for `warm`, which builds no deposit.
  const bool is_of_use = is_served || (with_sources_ && !stored.tool->runs_on_client());
  if (!is_of_use || rejections_.Cover(stored.key, stored.entry)) return absl::NotFoundError("");
  std::vector<Blob> blobs;
  for (const records::Output& output : stored.entry.outputs()) {
    std::optional<Blob> blob = tier.PeekBlob(output.digest());
    if (!blob) return absl::NotFoundError("");
    blobs.push_back(*std::move(blob));
  }
  records::Recipe& recipe = stored.recipe;
  if (!is_part) {
    for (std::string* maker : stored.tool->MakersIn(*recipe.mutable_task())) {
      CUBIND_RETURN_IF_ERROR(AddMaker(*maker));
    }
  }
  for (const std::string& digest :
       with_sources_ ? SourcesOf(*stored.tool, recipe) : std::vector<std::string>()) {
    if (writer_.Has(Table::kBlobs, Digest::FromBytes(digest).value_or(Digest()))) continue;
    if (const std::optional<Blob> blob = layers_.PeekBlob(digest))
      CUBIND_RETURN_IF_ERROR(AddBlob(*blob));
  }

  if (!with_sources_) ForgetUnusedNames(recipe);
  Normalise(*recipe.mutable_client_files());
  Normalise(*recipe.mutable_toolkit_files());
  const Digest recipe_digest = blobs.emplace_back(recipe.SerializeAsString()).digest();
  stored.entry.set_recipe(recipe_digest.bytes());
  times_.Add(stored.key, stored.entry.build_seconds());
  stored.entry.clear_build_seconds();
  if (const std::optional<Shape> shape = is_served ? Shape::Of(recipe, blobs) : std::nullopt) {
    AddToList(stored.tool->KeyOf(recipe.task(), salt_), shape->Item());
  }
  for (const Digest& key : stored.tool->HistoryKeysOf(recipe.task())) {
    AddToList(key, recipe_digest.bytes());
  }
  for (const Blob& blob : blobs) CUBIND_RETURN_IF_ERROR(AddBlob(blob));
  CUBIND_RETURN_IF_ERROR(AddSealed(Table::kEntries, stored.key, stored.entry.SerializeAsString()));
  return recipes_[stored.key] = recipe_digest;
}

absl::Status Exporter::Finish() {
  for (const auto& [key, list] : lists_) {
    CUBIND_RETURN_IF_ERROR(AddSealed(Table::kLists, key, list.SerializeAsString()));
  }
  return writer_.Finish();
}

absl::Status Exporter::AddMaker(std::string& recipe_digest) {
  const std::optional<Blob> bytes = layers_.PeekBlob(recipe_digest);
  const auto recipe = bytes ? ParseMessage<records::Recipe>(bytes->data()) : std::nullopt;
  const Tool* tool = recipe ? Tool::Of(recipe->task()) : nullptr;
  if (!bytes || !recipe || tool == nullptr) return absl::OkStatus();
  const Digest key = KeyOfRecipe(*tool, *recipe, salt_);
  for (Tier* tier : layers_.All()) {
    std::optional<StoredEntry> stored = StoredEntry::Read(*tier, key);
    if (!stored) continue;
    const absl::StatusOr<Digest> added = Add(*std::move(stored), *tier, /*is_part=*/true);
    if (absl::IsNotFound(added.status())) continue;
    if (added.ok()) recipe_digest = added->bytes();
    return added.status();
  }
  return AddBlob(*bytes);
}

void Exporter::AddToList(const Digest& key, const std::string& item) {
  records::List& list = lists_[key];
  if (list.items_size() < Shape::kMaxForOneTask && std::ranges::count(list.items(), item) == 0) {
    list.add_items(item);
  }
}

}  // namespace

absl::StatusOr<v1::ExportResponse> ExportPack(Service& service, Layers& layers,
                                              const v1::ExportRequest& request,
                                              PackWriter::Sink sink) {
  if (layers.set().lacks_seal) return absl::InvalidArgumentError(layers.set().fault.message());
  if (!layers.set().seal.can_sign()) {
    return absl::InvalidArgumentError(
        "with --trusted-keys (CUBIND_TRUSTED_KEYS), an unsigned pack would not be served; give "
        "--signing-key (CUBIND_SIGNING_KEY) too, or neither");
  }
  CUBIND_ASSIGN_OR_RETURN(const Selection selection, Selection::Of(request.filter()));
  CUBIND_ASSIGN_OR_RETURN(const std::vector<Listed> all, selection.Candidates(layers));
  Exporter exporter(service, layers, request.with_sources(), std::move(sink));
  v1::ExportResponse counts;
  absl::flat_hash_set<const Tier*> unread;
  for (const Listed& listed : all) {
    std::optional<StoredEntry> stored = StoredEntry::Read(*listed.tier, listed.use.key);
    if (!stored) unread.insert(listed.tier);
    if (stored && !selection.Takes(*stored)) continue;
    const absl::Status added =
        stored ? exporter.Add(*std::move(stored), *listed.tier).status() : absl::NotFoundError("");
    if (!added.ok() && !absl::IsNotFound(added)) return added;
    if (!added.ok()) counts.set_skipped_entries(counts.skipped_entries() + 1);
  }
  CUBIND_RETURN_IF_ERROR(exporter.Finish());
  counts.set_entries(exporter.entries());
  counts.set_build_times(exporter.times().Finish());
  for (const std::shared_ptr<Tier>& tier : layers.lower()) {
    if (tier->traits().origin != v1::ORIGIN_PACK) continue;
    if (tier->damaged_records() > 0 || unread.contains(tier.get())) continue;
    if (tier->store().Check().ok()) counts.add_sound_packs(tier->traits().name);
  }
  return counts;
}

}  // namespace cubind
