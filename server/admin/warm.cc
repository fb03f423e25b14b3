#include "server/admin/warm.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <optional>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "base/cuda/handed_library.h"
#include "base/manifest/virtual_path.h"
#include "base/status.h"
#include "cache/keys.h"
#include "server/admin/catalogue.h"
#include "server/admin/rebuild.h"

namespace cubind {
namespace {

// The shared tier is left out: it has no sources.
std::vector<Listed> MostUsedFirst(Layers& layers) {
  std::vector<Listed> all;
  for (Tier* tier : layers.All()) {
    if (tier->traits().is_remote) continue;
    for (const EntryUse& use : tier->store().ListEntries().value_or(std::vector<EntryUse>())) {
      all.push_back({use, tier});
    }
  }
  std::ranges::stable_sort(all, std::greater(), [](const Listed& listed) {
    return std::pair(listed.use.uses, listed.use.last_use);
  });
  return all;
}

// Jobs read their inputs from the first tier alone.
std::optional<records::Recipe> FetchRecipe(Layers& layers, absl::string_view digest,
                                           bool is_part = false) {
  const auto fetch = [&](absl::string_view wanted) {
    std::optional<Blob> blob = layers.PeekBlob(wanted);
    if (blob) layers.local().PutBlobs({*blob});
    return blob;
  };
  const std::optional<Blob> bytes = fetch(digest);
  auto recipe = bytes ? ParseMessage<records::Recipe>(bytes->data()) : std::nullopt;
  const Tool* tool = recipe ? Tool::Of(recipe->task()) : nullptr;
  if (!recipe || tool == nullptr) return std::nullopt;
  for (const std::string& source : SourcesOf(*tool, *recipe)) {
    if (!layers.local().HasBlob(Digest::FromBytes(source).value_or(Digest()))) fetch(source);
  }
  for (const std::string* maker : tool->MakersIn(*recipe->mutable_task())) {
    if (!is_part) FetchRecipe(layers, *maker, /*is_part=*/true);
  }
  return recipe;
}

// The digests of the cache's recipes, most used first. Of those that would be built alike, one is
// enough.
std::vector<std::string> DistinctRecipes(Layers& layers, bool keeps_targets) {
  std::vector<std::string> recipes;
  absl::flat_hash_set<Digest> seen;
  for (const Listed& listed : MostUsedFirst(layers)) {
    std::optional<StoredEntry> stored = StoredEntry::Read(*listed.tier, listed.use.key);
    if (!stored || stored->entry.is_error()) continue;
    records::Task& task = *stored->recipe.mutable_task();
    if (!keeps_targets) task.mutable_target()->resize(2);  // "sm" or "co".
    if (seen.insert(ResultKey(stored->tool->KeyOf(task, ""),
                              ManifestDigest(stored->recipe.client_files()), {}))
            .second) {
      recipes.push_back(stored->entry.recipe());
    }
  }
  return recipes;
}

// Without `wanted`, the recipe keeps its target.
v1::WarmProgress WarmOne(Service& service, const std::shared_ptr<Layers>& layers,
                         const v1::WarmRequest& request, const std::string& recipe_digest,
                         const Arch* wanted, const std::function<bool()>& is_cancelled) {
  v1::WarmProgress progress;
  const auto rebuild = [&]() -> absl::StatusOr<Rebuilt> {
    const auto recipe = FetchRecipe(*layers, recipe_digest);
    if (!recipe) return absl::NotFoundError("the recipe was evicted");
    const Tool& tool = *Tool::Of(recipe->task());
    progress.set_name(tool.NameOf(recipe->task()));
    progress.set_target(recipe->task().target());
    if (tool.runs_on_client()) return tool.RequestFor(*recipe, {}, {}, nullptr).status();
    CUBIND_ASSIGN_OR_RETURN(const Arch own, Arch::Parse(recipe->task().target()));
    Arch target = wanted != nullptr ? *wanted : own;
    // A program that asked for PTX will ask for PTX again.
    target.is_virtual = own.is_virtual;
    progress.set_target(target.Name());
    return Rebuild(service, layers, tool, *recipe, target, request, is_cancelled);
  };
  const absl::StatusOr<Rebuilt> rebuilt = rebuild();
  progress.set_problem(WithShortVirtualFolders(rebuilt.status().message()));
  if (rebuilt.ok()) {
    progress.set_origin(rebuilt->origin);
    progress.set_toolchain_change(rebuilt->toolchain_change);
  }
  return progress;
}

}  // namespace

absl::Status Warm(Service& service, const std::shared_ptr<Layers>& layers,
                  const v1::WarmRequest& request,
                  const std::function<void(const v1::WarmProgress&)>& report,
                  const std::function<bool()>& is_cancelled) {
  std::vector<Arch> targets;
  for (const std::string& name : request.targets()) {
    CUBIND_ASSIGN_OR_RETURN(targets.emplace_back(), Arch::Parse(name));
  }
  // A wrong target or toolchain is one error, not one for each recipe.
  const absl::Status usable =
      service.toolchains().Choose(request.toolchain(), {targets}, request.toolkits()).status();
  if (absl::IsInvalidArgument(usable) || CauseOf(usable) == kLibraryUnseen ||
      request.toolchain().ByteSizeLong() > 0) {
    CUBIND_RETURN_IF_ERROR(usable);
  }

  const std::vector<std::string> recipes = DistinctRecipes(*layers, targets.empty());
  const size_t each = std::max<size_t>(targets.size(), 1);
  const size_t total = recipes.size() * each;
  std::atomic<size_t> next = 0;
  absl::Mutex mutex;
  size_t done = 0;
  std::atomic<bool> has_failed = false;
  const auto work = [&] {
    for (size_t i = next++; i < total && !is_cancelled() && !has_failed; i = next++) {
      const Arch* target = targets.empty() ? nullptr : &targets[i % each];
      v1::WarmProgress progress =
          WarmOne(service, layers, request, recipes[i / each], target, is_cancelled);
      const absl::MutexLock lock(&mutex);
      progress.set_done(++done);
      progress.set_total(total);
      report(progress);
    }
  };
  const auto work_or_end_all = [&] {
    absl::Cleanup end_all = [&] { has_failed = true; };
    work();
    std::move(end_all).Cancel();
  };
  // A future hands what its thread throws to the call's own, which makes a status of it.
  std::vector<std::future<void>> threads(service.config().workers);
  for (std::future<void>& thread : threads)
    thread = std::async(std::launch::async, work_or_end_all);
  for (std::future<void>& thread : threads) thread.get();
  return is_cancelled() ? absl::UnavailableError("warming was cut short") : absl::OkStatus();
}

}  // namespace cubind
