#include "server/miss_log.h"

#include "absl/time/clock.h"
#include "cache/keys.h"
#include "server/recipe_diff.h"

namespace cubind {
namespace {

constexpr size_t kMaxMisses = 100;

}  // namespace

void MissLog::Add(const records::Recipe& recipe, bool uses_clock) {
  auto miss = std::make_shared<const Miss>(
      Miss{absl::Now(), recipe.SerializeAsString(), cache_.GetHistory(recipe.task()), uses_clock});
  const absl::MutexLock lock(&mutex_);
  misses_.push_front(std::move(miss));
  if (misses_.size() > kMaxMisses) misses_.pop_back();
}

v1::ExplainResponse MissLog::Explain(size_t limit) {
  std::deque<std::shared_ptr<const Miss>> misses;
  {
    const absl::MutexLock lock(&mutex_);
    misses = misses_;
  }
  misses.resize(std::min(limit, misses.size()));
  v1::ExplainResponse response;
  for (const std::shared_ptr<const Miss>& miss : misses) {
    records::Recipe recipe;
    if (!recipe.ParseFromString(miss->recipe)) continue;
    v1::Miss& explained = *response.add_misses();
    explained.set_name(NameOf(recipe.task()));
    explained.set_target(recipe.task().target());
    explained.set_unix_seconds(absl::ToUnixSeconds(miss->time));
    for (const std::string& reason : ReasonsFor(*miss, recipe)) explained.add_reasons(reason);
  }
  return response;
}

std::vector<std::string> MissLog::ReasonsFor(const Miss& miss, const records::Recipe& recipe) {
  if (miss.uses_clock) return {"it uses __TIME__ or __DATE__, so it is never stored"};
  std::optional<std::vector<std::string>> nearest;
  for (const std::string& digest : miss.relatives) {
    const std::optional<records::Recipe> relative = cache_.GetMessage<records::Recipe>(digest);
    if (!relative) continue;
    std::vector<std::string> differences = Differences(*relative, recipe);
    if (!nearest || differences.size() < nearest->size()) nearest = std::move(differences);
  }
  if (!nearest) return {"the cache had nothing of this name"};
  if (nearest->empty()) return {"its entry was evicted or damaged, or the salt changed"};
  return *nearest;
}

}  // namespace cubind
