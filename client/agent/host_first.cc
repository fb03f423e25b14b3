#include "client/agent/host_first.h"

#include <optional>
#include <utility>

#include "client/service/notices.h"
#include "client/service/own_daemon.h"
#include "client/service/own_toolkits.h"

namespace cubind::agent {

bool HostFirst::AsksHost() {
  absl::call_once(first_look_, [this] {
    host_has_results_ = names_server_ && HostMayHaveResults();
    if (const absl::Status toolchain = OwnToolkits::CheckVariable(); !toolchain.ok()) {
      Tell(absl::StrCat("going on without CUBIND_TOOLCHAIN: ", toolchain.message()));
    }
  });
  return host_has_results_;
}

void HostFirst::Wake() {
  if (AsksHost()) host_.Wake();
  named_.Wake();
}

absl::StatusOr<v1::Result> HostFirst::Build(BuildSpec spec, std::string library) {
  if (AsksHost()) {
    BuildSpec lookup = spec;
    lookup.is_lookup = true;
    if (absl::StatusOr<v1::Result> hit = host_.Build(std::move(lookup), library); hit.ok()) {
      NoteFromHost(hit->receipt());
      return hit;
    }
  }
  return named_.Build(std::move(spec), std::move(library));
}

absl::StatusOr<Found> HostFirst::FindOrMake(const DepositSpec& spec, WatchedService::Make make) {
  const bool replaces = spec.request.mode() == v1::DepositRequest::MODE_REPLACE;
  if (AsksHost() && !replaces) {
    if (absl::StatusOr<Found> hit = host_.Find(spec); hit.ok()) {
      NoteFromHost(hit->receipt);
      return hit;
    }
  }
  if (!names_server_) return named_.FindOrMake(spec, make);

  std::optional<absl::StatusOr<Made>> made;
  const auto make_once = [&](const std::function<void()>& give_way) {
    return made ? *made : made.emplace(make(give_way));
  };
  absl::StatusOr<Found> found = named_.FindOrMake(spec, make_once);
  if (made && !made->ok()) return found;
  const bool is_refused = !found.ok() && !IsOutage(found.status());
  // What is replaced only at the server would still be found here.
  if (!is_refused && !(replaces && AsksHost())) return found;

  DepositSpec kept = spec;
  if (made && !replaces) kept.request.set_mode(v1::DepositRequest::MODE_PUT);
  host_has_results_ = true;
  absl::StatusOr<Found> here = host_.FindOrMake(std::move(kept), make_once);
  if (!here.ok()) return found.ok() ? found : here;
  if (made) return Found{.origin = v1::ORIGIN_COMPILED};
  NoteFromHost(here->receipt);
  return here;
}

void HostFirst::Reject(const std::vector<std::string>& receipts) {
  std::vector<std::string> of_host;
  std::vector<std::string> of_named;
  {
    const absl::MutexLock lock(&mutex_);
    for (const std::string& receipt : receipts) {
      (receipts_of_host_.erase(receipt) > 0 ? of_host : of_named).push_back(receipt);
    }
  }
  if (!of_host.empty()) host_.Reject(std::move(of_host));
  if (!of_named.empty()) named_.Reject(std::move(of_named));
}

void HostFirst::NoteFromHost(const std::string& receipt) {
  const absl::MutexLock lock(&mutex_);
  receipts_of_host_.insert(receipt);
}

}  // namespace cubind::agent
