#include "server/daemon/open_tiers.h"

#include "base/log.h"
#include "base/net/bucket_variables.h"
#include "base/status.h"

namespace cubind {
namespace {

v1::Layers LayersOf(const Config& config) {
  const Config::SharedCache& shared = config.shared_cache;
  v1::Layers layers;
  layers.mutable_packs()->Add(config.packs.begin(), config.packs.end());
  layers.set_read_only_folder(config.read_only_folder);
  layers.set_signing_key(config.signing_key);
  layers.set_trusted_keys(config.trusted_keys);
  layers.set_shared_cache(shared.url);
  layers.set_shared_cache_size(shared.size);
  layers.set_shared_cache_secret_file(shared.secret_file);
  layers.set_shared_cache_password_file(shared.password_file);
  layers.set_shared_cache_ca(shared.ca);
  layers.set_shared_cache_cert(shared.cert);
  layers.set_shared_cache_key(shared.key);
  for (const std::string& variable : BucketVariablesFor(shared.url)) {
    layers.add_bucket_variables(variable);
  }
  layers.set_network_folder(shared.network_folder);
  return layers;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Tiers>> OpenTiers(const Config& config) {
  CUBIND_ASSIGN_OR_RETURN(std::unique_ptr<LocalStore> local,
                          LocalStore::Open(config.cache_folder, config.cache_size));
  CUBIND_ASSIGN_OR_RETURN(std::unique_ptr<Tiers> tiers,
                          Tiers::Open(std::move(local), LayersOf(config)));
  // An operator should learn of a bad pack now, not with the first miss.
  const std::shared_ptr<Layers> layers = tiers->OwnLayers();
  for (const std::shared_ptr<Tier>& tier : layers->lower()) {
    LogInfo("also serving from " + tier->traits().name);
  }
  return tiers;
}

}  // namespace cubind
