#include "cache/layers/layers.h"

#include "absl/strings/str_cat.h"

namespace cubind {

const std::vector<std::shared_ptr<Tier>>& Layers::lower() {
  absl::call_once(look_, [this] {
    lower_ = set_->packs.Look();
    if (set_->shared.tier) lower_.tiers.push_back(set_->shared.tier);
    has_looked_ = true;
  });
  return lower_.tiers;
}

std::vector<Tier*> Layers::All() {
  std::vector<Tier*> all = {&local_};
  for (const std::shared_ptr<Tier>& tier : lower()) all.push_back(tier.get());
  return all;
}

std::optional<Blob> Layers::PeekBlob(absl::string_view digest) {
  for (Tier* tier : All()) {
    if (std::optional<Blob> blob = tier->PeekBlob(digest)) return blob;
  }
  return std::nullopt;
}

void Layers::Flush() {
  if (shared() == nullptr) return;
  has_left_uploads_ = !set_->shared.Flush() && shared()->store().health().ok();
}

std::vector<std::string> Layers::Problems() const {
  std::vector<std::string> problems;
  if (!set_->fault.ok()) {
    problems.push_back(absl::StrCat("going on without ", set_->lacks_seal ? "packs and " : "",
                                    "the shared cache: ", set_->fault.message()));
  }
  if (has_left_uploads_) {
    problems.push_back(absl::StrCat("not waiting for the last uploads to ",
                                    set_->shared.tier->traits().name, ", which is too slow"));
  }
  if (!has_looked_) return problems;
  problems.insert(problems.end(), lower_.problems.begin(), lower_.problems.end());
  for (const std::shared_ptr<Tier>& tier : lower_.tiers) {
    const Tier::Traits& traits = tier->traits();
    if (const absl::Status health = tier->store().complaint(); !health.ok()) {
      problems.emplace_back(health.message());
    }
    // A shared tier mends itself, if this host can write to it.
    const Seal& seal = tier->seal();
    if ((!traits.is_read_only && seal.can_sign()) || tier->damaged_records() == 0) continue;
    problems.push_back(seal.is_signature()
                           ? absl::StrCat(traits.is_remote ? "a record in " : "the pack ",
                                          traits.name, " is damaged, or was ", seal.Suspicion(),
                                          "; ", traits.is_remote ? "it" : "some of it",
                                          " is not served")
                           : absl::StrCat("a part of the cache in ", traits.name, " is damaged"));
  }
  return problems;
}

}  // namespace cubind
