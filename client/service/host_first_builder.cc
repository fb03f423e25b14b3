#include "client/service/host_first_builder.h"

#include <utility>

#include "absl/time/clock.h"
#include "base/status.h"
#include "client/service/own_daemon.h"

namespace cubind {
namespace {

// How long the user's own daemon is left alone after it could not be used.
constexpr absl::Duration kHostRest = absl::Seconds(30);

}  // namespace

absl::StatusOr<std::vector<v1::Result>> HostFirstBuilder::Build(const BuildSpec& spec) {
  std::vector<v1::Result> hits = FindOnHost(spec);
  if (hits.empty()) return connection_.Build(spec);
  return hits;
}

std::vector<v1::Result> HostFirstBuilder::FindOnHost(const BuildSpec& spec) {
  if (connection_.uses_own_daemon() || absl::GetCurrentTimeNanos() < host_rests_until_ns_)
    return {};
  absl::call_once(first_look_, [this] {
    if (HostMayHaveResults()) host_.emplace(host_settings_);
  });
  if (!host_) return {};
  BuildSpec lookup = spec;
  lookup.is_lookup = true;
  absl::StatusOr<std::vector<v1::Result>> found = host_->Build(lookup);
  if (found.ok()) return *std::move(found);
  if (absl::IsUnavailable(found.status()) || CauseOf(found.status()) == kFaultOfSetting) {
    host_rests_until_ns_ = absl::ToUnixNanos(absl::Now() + kHostRest);
  }
  return {};
}

}  // namespace cubind
