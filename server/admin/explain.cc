#include "server/admin/explain.h"

#include <optional>
#include <string>
#include <vector>

#include "base/message.h"
#include "server/admin/catalogue.h"
#include "server/request/miss_log.h"
#include "server/tool/recipe_diff.h"

namespace cubind {
namespace {

constexpr size_t kDefaultLimit = 20;

std::vector<std::string> ReasonsFor(const records::MissedJob& miss, const Tool& tool,
                                    const records::Recipe& recipe, Service& service,
                                    Layers& layers) {
  if (!miss.is_repeatable()) return {"it uses __TIME__ or __DATE__, so it is never stored"};
  if (service.tiers().rejections().HaveAnyOf(KeyOfRecipe(tool, recipe, service.config().salt))) {
    return {"--verify found its entry wrong, so that is not served"};
  }
  const auto read = [&](absl::string_view digest) { return layers.PeekBlob(digest); };
  std::optional<std::vector<std::string>> nearest;
  bool has_namesake = false;
  for (const std::string& digest : miss.relatives()) {
    const std::optional<Blob> bytes = read(digest);
    const auto relative = bytes ? ParseMessage<records::Recipe>(bytes->data()) : std::nullopt;
    if (!relative) continue;
    has_namesake = true;
    if (!tool.AreRelated(relative->task(), recipe.task(), read)) continue;
    std::vector<std::string> differences = Differences(tool, *relative, recipe);
    if (!nearest || differences.size() < nearest->size()) nearest = std::move(differences);
  }
  if (!nearest && has_namesake)
    return {"it is new: the cache had only other programs of this name"};
  if (!nearest) return {"the cache had nothing of this name"};
  if (nearest->empty()) return {"its entry was evicted or damaged or removed, or the salt changed"};
  return *nearest;
}

}  // namespace

v1::ExplainResponse Explain(Service& service, Layers& layers, const v1::ExplainRequest& request) {
  v1::ExplainResponse response;
  const size_t limit = request.limit() == 0 ? kDefaultLimit : request.limit();
  for (const records::MissedJob& miss : LatestMisses(layers.local(), limit)) {
    const auto recipe = layers.local().GetMessage<records::Recipe>(miss.recipe());
    const Tool* tool = recipe ? Tool::Of(recipe->task()) : nullptr;
    if (!recipe || tool == nullptr) continue;
    v1::Miss& explained = *response.add_misses();
    explained.set_name(tool->NameOf(recipe->task()));
    explained.set_target(recipe->task().target());
    explained.set_unix_seconds(miss.unix_micros() / 1'000'000);
    explained.set_client(miss.client());
    for (const std::string& reason : ReasonsFor(miss, *tool, *recipe, service, layers)) {
      explained.add_reasons(reason);
    }
  }
  return response;
}

}  // namespace cubind
