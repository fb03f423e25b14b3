#include "server/admin/catalogue.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/message.h"
#include "base/status.h"
#include "cache/keys.h"
#include "server/tool/earlier_results.h"

namespace cubind {

std::optional<StoredEntry> StoredEntry::Read(Tier& tier, const Digest& key) {
  std::optional<records::Entry> entry = tier.PeekEntry(key);
  if (!entry) return std::nullopt;
  const std::optional<Blob> bytes = tier.PeekBlob(entry->recipe());
  auto recipe = bytes ? ParseMessage<records::Recipe>(bytes->data()) : std::nullopt;
  const Tool* tool = recipe ? Tool::Of(recipe->task()) : nullptr;
  if (!recipe || tool == nullptr) return std::nullopt;
  return StoredEntry{key, *std::move(entry), *std::move(recipe), tool, &tier};
}

bool StoredEntry::IsServed(absl::string_view salt) const {
  const records::Task& task = recipe.task();
  const bool is_current =
      task.key_version() >= (tool->runs_on_client() ? kDepositKeyVersion : kKeyVersion);
  const auto read = [&](absl::string_view digest) { return tier->PeekBlob(digest); };
  return is_current && KeyOfRecipe(*tool, recipe, salt) == key &&
         !MayHoldFalseNames(task, tool->KeyOf(task, salt), entry, read);
}

std::vector<std::string> SourcesOf(const Tool& tool, const records::Recipe& recipe) {
  std::vector<std::string> digests;
  // The server never had a deposit's. A blob of that digest would be there by chance.
  if (tool.runs_on_client()) return digests;
  for (const Input& input : tool.InputsOf(recipe.task())) digests.push_back(input.digest);
  for (const records::File& file : recipe.client_files().files()) {
    if (file.read() && !file.digest().empty()) digests.push_back(file.digest());
  }
  return digests;
}

Digest KeyOfRecipe(const Tool& tool, const records::Recipe& recipe, absl::string_view salt) {
  return ResultKey(tool.KeyOf(recipe.task(), salt), ManifestDigest(recipe.client_files()),
                   ManifestDigest(recipe.toolkit_files()));
}

absl::StatusOr<Selection> Selection::Of(const v1::EntryFilter& filter) {
  Selection selection;
  for (const std::string& name : filter.targets()) {
    CUBIND_ASSIGN_OR_RETURN(selection.targets_.emplace_back(), Arch::Parse(name));
  }
  for (const std::string& tool : filter.tools()) {
    selection.tools_.push_back(absl::AsciiStrToLower(tool));
  }
  if (filter.used_within_seconds() > 0) {
    selection.since_ = absl::Now() - absl::Seconds(filter.used_within_seconds());
  }
  return selection;
}

absl::StatusOr<std::vector<Listed>> Selection::Candidates(Layers& layers) const {
  std::vector<Listed> all;
  for (Tier* tier : layers.All()) {
    // Its times are those of other hosts' uses. What this one took from it is in the first tier.
    if (tier->traits().is_remote && since_ != absl::InfinitePast()) continue;
    const absl::StatusOr<std::vector<EntryUse>> entries = tier->store().ListEntries();
    // Not UNAVAILABLE, which would say that of the server.
    if (!entries.ok()) return absl::InternalError(entries.status().message());
    for (const EntryUse& use : *entries) {
      if (use.last_use >= since_) all.push_back({use, tier});
    }
  }
  std::ranges::stable_sort(all,
                           [](const Listed& a, const Listed& b) { return a.use.key < b.use.key; });
  const auto repeats = std::ranges::unique(all, {}, [](const Listed& one) { return one.use.key; });
  all.erase(repeats.begin(), repeats.end());
  return all;
}

bool Selection::Takes(const StoredEntry& stored) const {
  const records::Task& task = stored.recipe.task();
  return (tools_.empty() || std::ranges::count(tools_, stored.tool->ToolNameOf(task)) > 0) &&
         TakesTarget(task.target());
}

// A deposit may name several targets, or none.
bool Selection::TakesTarget(absl::string_view targets) const {
  if (targets_.empty()) return true;
  bool names_any = false;
  for (const absl::string_view name : absl::StrSplit(targets, absl::ByAnyChar(",;+"))) {
    const absl::StatusOr<Arch> arch = Arch::Parse(name);
    if (!arch.ok()) continue;
    names_any = true;
    // A link for sm_90a has parts that were compiled for sm_90, and so on.
    if (std::ranges::count(targets_, arch->number, &Arch::number) > 0) return true;
  }
  return !names_any;
}

}  // namespace cubind
