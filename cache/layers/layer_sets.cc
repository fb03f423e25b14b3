#include "cache/layers/layer_sets.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "base/log.h"

namespace cubind {
namespace {

constexpr size_t kMaxSets = 16;
constexpr absl::Duration kRetryPeriod = absl::Seconds(1);

}  // namespace

std::shared_ptr<LayerSet> LayerSets::For(const v1::Layers& setting) {
  const std::shared_ptr<Slot> slot = SlotFor(setting);
  const absl::StatusOr<SealFiles::Stamps> stamps = slot->files.Look();
  std::shared_ptr<LayerSet> dropped;  // As in SlotFor.
  const absl::MutexLock lock(&slot->mutex);
  // A file whose mount hangs is taken to be as it was.
  const bool is_current = slot->set && (!stamps.ok() || *stamps == slot->stamps) &&
                          (slot->set->fault.ok() || absl::Now() < slot->next_try);
  if (is_current) return slot->set;
  dropped = std::exchange(slot->set, Open(setting, slot->files));
  slot->stamps = stamps.value_or(SealFiles::Stamps());
  slot->next_try = absl::Now() + kRetryPeriod;
  return slot->set;
}

std::shared_ptr<LayerSet> LayerSets::Open(const v1::Layers& setting, SealFiles& files) {
  const absl::StatusOr<SealFiles::Seals> seals = files.Read();
  const bool is_own = absl::StripAsciiWhitespace(setting.shared_cache()).empty();
  if (seals.ok() && !is_own && !seals->of_others.finds_forgery()) {
    LogWarning(
        "without --trusted-keys or --shared-cache-secret-file, whoever can write to the shared "
        "cache can plant a kernel");
  }
  const absl::StatusOr<SharedTier> shared =
      seals.ok() ? SharedTier::Open(setting, is_own ? seals->of_own_folder : seals->of_others,
                                    damaged_in_shared_tiers_)
                 : seals.status();
  const std::optional<Seal> seal = seals.ok() ? std::optional(seals->of_others) : std::nullopt;
  std::vector<PackShelf::Path> paths;
  if (!setting.read_only_folder().empty()) paths.push_back({setting.read_only_folder()});
  for (const std::string& pack : setting.packs()) paths.push_back({pack, files.names_keys()});
  return std::make_shared<LayerSet>(
      LayerSet{.seal = seal.value_or(Seal::Signature("")),
               .packs = PackShelf(paths, seal, damaged_in_packs_),
               .shared = shared.value_or(SharedTier()),
               .is_shared_tier_own = shared.ok() && shared->tier && is_own,
               .fault = shared.status(),
               .lacks_seal = !seals.ok()});
}

std::shared_ptr<LayerSets::Slot> LayerSets::SlotFor(const v1::Layers& setting) {
  const std::string bytes = setting.SerializeAsString();
  std::shared_ptr<Slot> dropped;  // Closing it waits for its threads, so not under the lock.
  const absl::MutexLock lock(&mutex_);
  const auto known = std::ranges::find(slots_, bytes, &Slot::setting);
  if (known != slots_.end()) {
    slots_.splice(slots_.begin(), slots_, known);
    return slots_.front();
  }
  if (slots_.size() == kMaxSets) {
    dropped = std::move(slots_.back());
    slots_.pop_back();
  }
  slots_.push_front(std::make_shared<Slot>(setting));
  return slots_.front();
}

}  // namespace cubind
