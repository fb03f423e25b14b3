#include "server/request/miss_log.h"

#include <algorithm>

#include "cache/layers/layers.h"
#include "server/tool/tool.h"

namespace cubind {
namespace {

constexpr int kMaxMisses = 100;
constexpr int kMaxRelatives = 128;
constexpr size_t kMaxClientName = 200;

Digest KeyOfLog(const std::optional<Digest>& owner) {
  return Hasher().Field("latest misses", owner ? owner->view() : "").Finish();
}

}  // namespace

void RecordMiss(const Job& job, const Caller& caller, const Outcome& outcome, absl::Time time) {
  const Blob recipe(outcome.recipe.SerializeAsString());
  records::MissedJob miss;
  miss.set_unix_micros(absl::ToUnixMicros(time));
  miss.set_client(caller.terms().name.substr(0, kMaxClientName));
  miss.set_recipe(recipe.digest().bytes());
  miss.set_is_repeatable(outcome.is_repeatable);
  const std::vector<Digest> histories = job.tool->HistoryKeysOf(job.task);
  for (Tier* tier : caller.layers().All()) {
    if (tier->traits().is_remote) continue;
    for (const Digest& key : histories) {
      const records::List history = tier->GetList(key);
      for (const std::string& relative : history.items()) {
        if (miss.relatives_size() < kMaxRelatives &&
            std::ranges::count(miss.relatives(), relative) == 0) {
          miss.add_relatives(relative);
        }
      }
    }
  }
  Tier& cache = caller.layers().local();
  const Blob record(miss.SerializeAsString());
  // Code with errors must not push results out.
  if (outcome.built() != nullptr) {
    cache.PutBlobs({recipe, record});
  } else {
    cache.PutBlobsIfRoom({recipe, record});
  }
  if (!cache.HasBlob(record.digest())) return;
  cache.AddToList(KeyOfLog(std::nullopt), record.digest().bytes(), kMaxMisses);
  // On a busy server, the others' misses would soon push it out of that list.
  if (const std::optional<Digest>& owner = caller.terms().owner) {
    cache.AddToList(KeyOfLog(owner), record.digest().bytes(), kMaxMisses);
  }
}

std::vector<records::MissedJob> LatestMisses(Tier& cache, const std::optional<Digest>& owner) {
  std::vector<records::MissedJob> misses;
  const records::List log = cache.GetList(KeyOfLog(owner));
  for (const std::string& digest : log.items()) {
    if (auto miss = cache.GetMessage<records::MissedJob>(digest))
      misses.push_back(*std::move(miss));
  }
  return misses;
}

}  // namespace cubind
