#include "server/request/tiers.h"

#include <chrono>
#include <utility>

#include "base/status.h"
#include "server/tool/tool.h"

namespace cubind {
namespace {

constexpr int kMaxHistory = 32;
// The lists and the book-keeping of one result.
constexpr uint64_t kCopyOverhead = 4096;
// Beyond this, a miss waits for the uploads before it, which are all in memory.
constexpr uint64_t kMaxUploadBacklog = uint64_t{256} << 20;

// `explain` finds a miss's relatives by those lists.
void AddToHistories(Tier& tier, const std::vector<Digest>& keys, const Verdict& verdict) {
  for (const Digest& key : keys) tier.AddToList(key, verdict.entry.recipe(), kMaxHistory);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Tiers>> Tiers::Open(std::unique_ptr<LocalStore> local,
                                                   const v1::Layers& own) {
  std::unique_ptr<Tiers> tiers(new Tiers(std::move(local)));
  tiers->own_set_ = tiers->sets_.For(own);
  CUBIND_RETURN_IF_ERROR(tiers->own_set_->fault);
  return tiers;
}

uint64_t Tiers::DamagedRecords(v1::Origin origin) const {
  if (origin == v1::ORIGIN_PACK) return sets_.damaged_in_packs();
  if (origin == v1::ORIGIN_SHARED_CACHE) return sets_.damaged_in_shared_tiers();
  return local_.damaged_records();
}

void Tiers::Put(Layers& layers, const v1::Program& program, const Job& job,
                const records::Recipe& recipe, Verdict& verdict) {
  PutLocally(job, recipe, verdict);
  Tier* shared = layers.shared();
  if (shared == nullptr || !shared->seal().can_sign() || !shared->store().health().ok()) return;
  Errands& uploads = *layers.uploads();
  if (uploads.pending_bytes() > kMaxUploadBacklog) uploads.Await();
  uint64_t bytes = recipe.ByteSizeLong();
  for (const Blob& output : verdict.outputs) bytes += output.size();
  uploads.Add(job.key, bytes,
              [shared, itinerary = layers.ItineraryOf(program, job.task.target()), task = job.key,
               histories = job.tool->HistoryKeysOf(job.task), recipe, verdict]() mutable {
                Tier& tier = itinerary ? itinerary->direct() : *shared;
                if (tier.PutResult(task, verdict.key, recipe, verdict.outputs, verdict.entry)) {
                  AddToHistories(*shared, histories, verdict);
                }
              });
}

void Tiers::Copy(const Job& job, const records::Recipe& recipe, Verdict verdict) {
  // The recipe's lists of paths are about as large as it is.
  uint64_t bytes = 2 * recipe.ByteSizeLong() + verdict.entry.ByteSizeLong() + kCopyOverhead;
  for (const Blob& output : verdict.outputs) bytes += output.size();
  if (!local_store_->WouldWait(bytes)) return PutLocally(job, recipe, verdict);
  const absl::MutexLock lock(&mutex_);
  // What comes during another copy stays where it is, until its next hit.
  if (late_copy_.valid() &&
      late_copy_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    return;
  }
  late_copy_ =
      std::async(std::launch::async, [this, job, recipe, verdict = std::move(verdict)]() mutable {
        Verdict own = std::move(verdict);  // The future would keep its bytes.
        PutLocally(job, recipe, own);
      });
}

absl::Status Tiers::Reject(Layers& layers, const Receipt& receipt) {
  absl::Status kept = rejections_.Add(receipt);
  local_.MarkRejected(receipt);
  if (Tier* shared = layers.shared()) {
    layers.uploads()->Await();
    shared->MarkRejected(receipt);
  }
  return kept;
}

bool Tiers::IsRejected(const Digest& key, const records::Entry& entry) {
  if (entry.is_rejected()) rejections_.Add(Receipt::Of(key, entry)).IgnoreError();
  return rejections_.Cover(key, entry);
}

void Tiers::PutLocally(const Job& job, const records::Recipe& recipe, Verdict& verdict) {
  if (local_.PutResult(job.key, verdict.key, recipe, verdict.outputs, verdict.entry)) {
    AddToHistories(local_, job.tool->HistoryKeysOf(job.task), verdict);
  }
}

// A hit reads none of an entry's inputs, yet `warm` needs them. So once eviction is near, they
// count as used each time a quarter of the cache has turned over.
void Tiers::KeepInputs(const Job& job, const records::Entry& entry) {
  if (local_store_->totals().bytes < local_store_->size_limit() / 2) return;
  {
    const absl::MutexLock lock(&mutex_);
    const uint64_t turnover = local_store_->turnover();
    if (std::exchange(kept_at_turnover_, turnover) != turnover) kept_recipes_.clear();
    if (!kept_recipes_.insert(entry.recipe()).second) return;
  }
  const auto keep = [&](absl::string_view bytes) {
    if (const auto digest = Digest::FromBytes(bytes)) local_store_->Touch(Table::kBlobs, *digest);
  };
  for (const Input& input : job.tool->InputsOf(job.task)) keep(input.digest);
  if (const auto recipe = local().GetMessage<records::Recipe>(entry.recipe())) {
    for (const records::File& file : recipe->client_files().files()) keep(file.digest());
  }
}

}  // namespace cubind
