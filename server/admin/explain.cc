#include "server/admin/explain.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/cuda/kernel_names.h"
#include "base/message.h"
#include "server/admin/catalogue.h"
#include "server/request/miss_log.h"
#include "server/tool/plain_words.h"
#include "server/tool/recipe_diff.h"

namespace cubind {
namespace {

constexpr size_t kDefaultLimit = 20;
// Each of a shared tier's recipes costs a round trip.
constexpr int kMaxSharedRelatives = 16;
constexpr size_t kMaxReaders = 10;

// A stored recipe that a miss is compared with.
struct Relative {
  // A run's own earlier variant of a kernel differs least, but says least of why the run missed.
  auto Distance() const {
    return std::tuple(is_variant_of_same_run, has_other_input, differences.size(),
                      differences.Lines().size());
  }

  Differences differences;
  bool has_other_input = false;
  bool is_variant_of_same_run = false;
};

class Explainer {
 public:
  Explainer(Service& service, Layers& layers, const std::vector<records::MissedJob>& log,
            bool may_quote)
      : service_(service), layers_(layers), may_quote_(may_quote) {
    for (const records::MissedJob& miss : log) makers_[miss.recipe()].insert(miss.client());
  }

  std::optional<v1::Miss> Explain(const records::MissedJob& miss) const {
    const auto recipe = layers_.local().GetMessage<records::Recipe>(miss.recipe());
    const Tool* tool = recipe ? Tool::Of(recipe->task()) : nullptr;
    if (!recipe || tool == nullptr) return std::nullopt;
    v1::Miss explained;
    explained.set_name(NameOf(*tool, recipe->task()));
    explained.set_target(recipe->task().target());
    explained.set_unix_seconds(miss.unix_micros() / 1'000'000);
    explained.set_client(miss.client());
    for (const std::string& reason : ReasonsFor(miss, *tool, *recipe))
      explained.add_reasons(reason);
    return explained;
  }

 private:
  // CuPy, for one, names a program by a digest.
  std::string NameOf(const Tool& tool, const records::Task& task) const {
    std::string name = InPlainWords(tool.NameOf(task));
    const std::vector<Input> inputs = tool.InputsOf(task);
    if (name == tool.NameOf(task) || inputs.empty()) return name;
    const std::optional<Blob> source = layers_.local().PeekBlob(inputs.front().digest);
    const std::string kernel = source ? FirstKernelIn(source->data()) : "";
    return kernel.empty() ? name : kernel;
  }

  // Those of the shared tier are looked up only now, so that no miss waits for them.
  std::vector<std::string> RelativesOf(const records::MissedJob& miss, const Tool& tool,
                                       const records::Task& task) const {
    std::vector<std::string> digests(miss.relatives().begin(), miss.relatives().end());
    Tier* shared = layers_.shared();
    if (shared == nullptr) return digests;
    for (const Digest& key : tool.HistoryKeysOf(task)) {
      const records::List history = shared->GetList(key);
      // What is ahead of its own result came after the miss.
      auto item = std::ranges::find(history.items(), miss.recipe());
      item = item == history.items().end() ? history.items().begin() : std::next(item);
      for (int n = 0; item != history.items().end() && n < kMaxSharedRelatives; ++item, ++n) {
        if (std::ranges::count(digests, *item) == 0) digests.push_back(*item);
      }
    }
    return digests;
  }

  std::vector<std::string> ReasonsFor(const records::MissedJob& miss, const Tool& tool,
                                      const records::Recipe& recipe) const {
    if (!miss.is_repeatable()) return {"it uses __TIME__ or __DATE__, so it is never stored"};
    const Digest key = KeyOfRecipe(tool, recipe, service_.config().salt);
    if (service_.tiers().rejections().HaveAnyOf(key)) {
      return {"--verify found its entry wrong, so that is not served"};
    }
    const auto read = [&](absl::string_view digest) { return layers_.PeekBlob(digest); };
    std::optional<Relative> nearest;
    bool has_namesake = false;
    for (const std::string& digest : RelativesOf(miss, tool, recipe.task())) {
      const std::optional<Blob> bytes = read(digest);
      const auto stored = bytes ? ParseMessage<records::Recipe>(bytes->data()) : std::nullopt;
      if (!stored) continue;
      has_namesake = true;
      if (!tool.AreRelated(stored->task(), recipe.task(), read)) continue;
      const auto makers = makers_.find(digest);
      Relative relative{Differences(may_quote_ || makers != makers_.end())};
      CompareRecipes(tool, *stored, recipe, relative.differences);
      relative.has_other_input = tool.InputKeyOf(stored->task()) != tool.InputKeyOf(recipe.task());
      relative.is_variant_of_same_run = relative.has_other_input && makers != makers_.end() &&
                                        makers->second.contains(miss.client());
      if (!nearest || relative.Distance() < nearest->Distance()) nearest = std::move(relative);
    }
    if (!nearest && has_namesake)
      return {"it is new: the cache had only other programs of this name"};
    if (!nearest) return {"the cache had nothing of this name"};
    std::vector<std::string> lines = nearest->differences.Lines();
    if (lines.empty()) {
      return {"its entry was evicted or damaged or removed or replaced, or the salt changed"};
    }
    if (nearest->is_variant_of_same_run) {
      lines.emplace_back("it is a new variant: the cache had only those that this run made");
    }
    return lines;
  }

  Service& service_;
  Layers& layers_;
  const bool may_quote_;
  // The clients that have missed each recipe.
  absl::flat_hash_map<std::string, absl::flat_hash_set<std::string>> makers_;
};

}  // namespace

v1::ExplainResponse Explain(Service& service, Layers& layers, const v1::ExplainRequest& request,
                            const std::optional<Digest>& owner) {
  const std::vector<records::MissedJob> log = LatestMisses(layers.local(), owner);
  const Explainer explainer(service, layers, log, /*may_quote=*/!owner);
  const size_t limit = request.limit() == 0 ? kDefaultLimit : request.limit();
  std::vector<std::optional<v1::Miss>> misses(std::min(limit, log.size()));
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < misses.size(); i = next++) misses[i] = explainer.Explain(log[i]);
  };
  std::vector<std::future<void>> readers;
  while (layers.shared() != nullptr && readers.size() + 1 < std::min(kMaxReaders, misses.size())) {
    readers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (std::future<void>& reader : readers) reader.get();

  v1::ExplainResponse response;
  for (std::optional<v1::Miss>& miss : misses) {
    if (miss) *response.add_misses() = *std::move(miss);
  }
  return response;
}

}  // namespace cubind
