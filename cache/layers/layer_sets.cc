#include "cache/layers/layer_sets.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "base/log.h"
#include "base/net/credential_files.h"
#include "base/status.h"

namespace cubind {
namespace {

constexpr size_t kMaxSets = 16;
constexpr size_t kShortSecret = 16;
constexpr absl::Duration kRetryPeriod = absl::Seconds(1);

absl::StatusOr<std::string> SecretOf(const v1::Layers& setting) {
  const std::string& path = setting.shared_cache_secret_file();
  if (path.empty()) {
    if (setting.shared_cache().empty()) return "";
    LogWarning(
        "without --shared-cache-secret-file, whoever can write to the shared cache can plant a "
        "kernel");
    return "";
  }
  CUBIND_ASSIGN_OR_RETURN(std::string secret, ReadSecretFile("--shared-cache-secret-file", path));
  if (secret.empty()) {
    return absl::InvalidArgumentError("--shared-cache-secret-file: " + path + " is empty");
  }
  if (secret.size() < kShortSecret) {
    LogWarning("the secret in " + path + " is short; make one with `openssl rand -hex 32`");
  }
  return secret;
}

}  // namespace

std::shared_ptr<LayerSet> LayerSets::For(const v1::Layers& setting) {
  const std::shared_ptr<Slot> slot = SlotFor(setting);
  const std::string& path = setting.shared_cache_secret_file();
  using Stamp = absl::StatusOr<std::optional<FileStamp>>;
  const Stamp stamp = path.empty() ? Stamp(std::nullopt) : slot->secret_guard.RunAt(path, [path] {
    return Stamp(FileStamp::OfPath(path));
  });
  std::shared_ptr<LayerSet> dropped;  // As in SlotFor.
  const absl::MutexLock lock(&slot->mutex);
  // A secret whose mount hangs is taken to be as it was.
  const bool is_current = slot->set && (!stamp.ok() || *stamp == slot->secret_stamp) &&
                          (slot->set->fault.ok() || absl::Now() < slot->next_try);
  if (is_current) return slot->set;
  dropped = std::exchange(slot->set, Open(setting, slot->secret_guard));
  slot->secret_stamp = stamp.value_or(std::nullopt);
  slot->next_try = absl::Now() + kRetryPeriod;
  return slot->set;
}

std::shared_ptr<LayerSet> LayerSets::Open(const v1::Layers& setting, MountGuard& secret_guard) {
  const std::string& path = setting.shared_cache_secret_file();
  const auto read = [setting] { return SecretOf(setting); };
  const absl::StatusOr<std::string> secret = path.empty() ? read() : secret_guard.RunAt(path, read);
  const Seal seal = Seal::Signature(secret.value_or(""));
  const absl::StatusOr<SharedTier> shared =
      secret.ok() ? SharedTier::Open(setting, seal, damaged_in_shared_tiers_) : secret.status();
  const std::vector<std::string> packs(setting.packs().begin(), setting.packs().end());
  return std::make_shared<LayerSet>(LayerSet{
      .seal = seal,
      .packs =
          PackShelf(packs, secret.ok() ? std::optional(seal) : std::nullopt, damaged_in_packs_),
      .shared = shared.value_or(SharedTier()),
      .is_shared_tier_own = shared.ok() && shared->tier && setting.shared_cache().empty(),
      .fault = shared.status(),
      .lacks_secret = !secret.ok()});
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
  slots_.push_front(std::make_shared<Slot>());
  slots_.front()->setting = bytes;
  return slots_.front();
}

}  // namespace cubind
