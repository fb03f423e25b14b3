#include "server/admin/status.h"

#include <unistd.h>

#include <set>

#include "base/status.h"
#include "base/version.h"
#include "proto/stats_table.h"

namespace cubind {
namespace {

void DescribeLayers(Layers& layers, v1::Description& description) {
  std::set<std::string> problems;
  for (const std::shared_ptr<Tier>& tier : layers.lower()) {
    const Tier::Traits& traits = tier->traits();
    const absl::Status checked = tier->store().Check();
    // A team may well let only its CI write.
    const bool is_closed = absl::IsPermissionDenied(checked);
    const bool is_only_read = is_closed || (traits.is_remote && !tier->seal().can_sign());
    if (!checked.ok() && !is_closed) problems.emplace(checked.message());
    const char* kind = traits.is_remote                   ? "shared cache"
                       : traits.origin == v1::ORIGIN_PACK ? "pack"
                                                          : "read-only cache";
    description.add_layers(
        absl::StrCat(kind, " ", traits.name, is_only_read ? " (read-only)" : ""));
  }
  for (std::string& problem : layers.Problems()) problems.insert(std::move(problem));
  for (const std::string& problem : problems) description.add_problems(problem);
}

}  // namespace

v1::Stats GetStats(Service& service) {
  v1::Stats stats;
  const Counters& counters = service.counters();
  for (const StatRow& row : kStatRows) SetValue(row, counters.Total(row.field), stats);

  // The rest is not counted, but read where it stands.
  Tiers& tiers = service.tiers();
  for (int number = v1::ORIGIN_CACHE; number <= v1::Origin_MAX; ++number) {
    const auto origin = static_cast<v1::Origin>(number);
    stats.set_hits(stats.hits() + counters.Hits(origin));
    stats.set_damaged_records(stats.damaged_records() + tiers.DamagedRecords(origin));
  }
  stats.set_shared_hits(counters.Hits(v1::ORIGIN_SHARED_CACHE));
  stats.set_pack_hits(counters.Hits(v1::ORIGIN_PACK));
  const LocalStore::Totals totals = tiers.local_store().totals();
  stats.set_entries(totals.entries);
  stats.set_size_bytes(totals.bytes);
  stats.set_evicted_entries(totals.evicted_entries);
  stats.set_size_limit_bytes(tiers.local_store().size_limit());
  stats.set_store_failures(tiers.local().store_failures());
  stats.set_queued_jobs(service.scheduler().queued());
  stats.set_running_jobs(service.scheduler().running());
  return stats;
}

absl::StatusOr<v1::Description> Describe(Service& service, Layers& layers,
                                         const v1::DescribeRequest& request) {
  v1::Description description;
  description.set_version(Version());
  description.set_process_id(getpid());
  description.set_cache_folder(service.config().cache_folder);
  description.set_workers(service.config().workers);
  *description.mutable_limits() = service.size_limits();
  if (!request.brief()) {
    CUBIND_RETURN_IF_ERROR(service.toolchains().Describe(request.toolkits(), description));
  }
  if (const absl::Status health = layers.local().store().health(); !health.ok()) {
    description.add_problems(absl::StrCat("the cache cannot store results: ", health.message()));
  }
  if (!request.brief()) DescribeLayers(layers, description);
  return description;
}

absl::StatusOr<v1::ClearResponse> Clear(Service& service, Layers& layers) {
  CUBIND_ASSIGN_OR_RETURN(const uint64_t removed, service.tiers().local_store().Clear());
  if (layers.set().is_shared_tier_own) {
    const absl::Status emptied = layers.shared()->store().RemoveAll();
    if (!emptied.ok()) return absl::InternalError(emptied.message());
  }
  v1::ClearResponse response;
  response.set_removed_entries(removed);
  return response;
}

}  // namespace cubind
