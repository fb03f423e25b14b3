#include "cache/layers/layer_sets.h"

#include <algorithm>

#include "base/log.h"
#include "base/net/credential_files.h"
#include "base/status.h"

namespace cubind {
namespace {

constexpr size_t kMaxSets = 16;
constexpr size_t kShortSecret = 16;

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

absl::StatusOr<std::shared_ptr<LayerSet>> LayerSets::For(const v1::Layers& setting) {
  const std::shared_ptr<Slot> slot = SlotFor(setting);
  const absl::MutexLock lock(&slot->mutex);
  if (slot->set) return slot->set;
  CUBIND_ASSIGN_OR_RETURN(std::string secret, SecretOf(setting));
  const Seal seal = Seal::Signature(std::move(secret));
  CUBIND_ASSIGN_OR_RETURN(SharedTier shared,
                          SharedTier::Open(setting, seal, damaged_in_shared_tiers_));
  const std::vector<std::string> packs(setting.packs().begin(), setting.packs().end());
  const bool is_own = shared.tier && setting.shared_cache().empty();
  slot->set.reset(
      new LayerSet{seal, PackShelf(packs, seal, damaged_in_packs_), std::move(shared), is_own});
  return slot->set;
}

std::shared_ptr<LayerSets::Slot> LayerSets::SlotFor(const v1::Layers& setting) {
  const std::string bytes = setting.SerializeAsString();
  const std::string& secret_file = setting.shared_cache_secret_file();
  const auto stamp = secret_file.empty() ? std::nullopt : FileStamp::OfPath(secret_file);
  std::shared_ptr<Slot> dropped;  // Closing it waits for its threads, so not under the lock.
  const absl::MutexLock lock(&mutex_);
  const auto known = std::ranges::find_if(slots_, [&](const std::shared_ptr<Slot>& slot) {
    return slot->setting == bytes && slot->secret_stamp == stamp;
  });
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
  slots_.front()->secret_stamp = stamp;
  return slots_.front();
}

}  // namespace cubind
