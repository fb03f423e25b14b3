#include "server/ahead/trails.h"

#include <algorithm>
#include <bitset>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace cubind {
namespace {

constexpr size_t kMaxSequels = 4;
// A trail of one step leads nowhere, unless its run has only just begun.
constexpr size_t kRunsThatMayGrow = 64;

Digest KeyOfSlot(size_t slot) { return Hasher().Field("trail", absl::StrCat(slot)).Finish(); }

std::string Encode(int64_t start_ns, const std::vector<TrailStep>& steps) {
  records::Trail record;
  record.set_start_unix_nanoseconds(start_ns);
  for (const TrailStep& step : steps) {
    records::Trail::Step& added = *record.add_steps();
    added.set_subject(step.subject);
    added.set_variant(step.variant);
    added.set_result_key(step.result_key.bytes());
  }
  return record.SerializeAsString();
}

bool HaveSameSubjects(const std::vector<TrailStep>& a, const std::vector<TrailStep>& b) {
  return std::ranges::equal(a, b, {}, &TrailStep::subject, &TrailStep::subject);
}

}  // namespace

bool Trails::Append(const std::string& run, const Digest& result_key,
                    absl::FunctionRef<TrailStep()> describe) {
  const absl::MutexLock lock(&mutex_);
  if (!by_run_.contains(run)) {
    if (trails_.size() >= kMaxTrails) DropOne();
    trails_.push_front({run, absl::GetCurrentTimeNanos()});
    by_run_[run] = &trails_.front();
  }
  Trail& trail = *by_run_[run];
  if (trail.steps.size() == kMaxSteps || !trail.result_keys.insert(result_key).second) return false;
  trail.steps.push_back(describe());
  has_grown_ = has_grown_ || trail.steps.size() > 1;
  return true;
}

std::vector<std::vector<TrailStep>> Trails::SequelsOf(const std::string& run,
                                                      const TrailStep& step) {
  struct Match {
    // A program that tunes a kernel has one subject many times over. Its options tell which time
    // this is, and where they have changed, the count does.
    std::tuple<bool, bool, size_t> likelihood;
    absl::Span<const TrailStep> rest;
  };
  LoadOnce();
  const absl::MutexLock lock(&mutex_);
  size_t own_count = 0;
  if (const auto own = by_run_.find(run); own != by_run_.end()) {
    for (const TrailStep& earlier : own->second->steps) {
      if (earlier.result_key == step.result_key) break;
      own_count += earlier.subject == step.subject ? 1 : 0;
    }
  }
  std::vector<Match> matches;
  for (const Trail& trail : trails_) {
    size_t count = 0;
    for (size_t i = 0; trail.run != run && i + 1 < trail.steps.size(); ++i) {
      const TrailStep& then = trail.steps[i];
      // One that got this very result is a twin of this run, and knows of no change.
      if (then.subject != step.subject || then.result_key == step.result_key) continue;
      matches.push_back(
          {{then.variant == step.variant, count++ == own_count, trail.steps.size() - i},
           absl::MakeConstSpan(trail.steps).subspan(i)});
    }
  }
  std::ranges::stable_sort(matches, std::greater(), &Match::likelihood);
  std::vector<std::vector<TrailStep>> sequels;
  for (const Match& match : absl::MakeConstSpan(matches).subspan(0, kMaxSequels)) {
    sequels.emplace_back(match.rest.begin(), match.rest.end());
  }
  return sequels;
}

void Trails::Save() {
  if (const absl::MutexLock lock(&mutex_); !std::exchange(has_grown_, false)) return;
  LoadOnce();
  // An empty one frees its slot.
  std::vector<std::pair<size_t, std::string>> writes;
  {
    const absl::MutexLock lock(&mutex_);
    for (Trail& trail : trails_) {
      if (trail.steps.size() < 2 || trail.saved_steps == trail.steps.size()) continue;
      trail.saved_steps = trail.steps.size();
      for (const size_t slot : GiveSlot(trail)) writes.emplace_back(slot, "");
      if (trail.slot) writes.emplace_back(*trail.slot, Encode(trail.start_ns, trail.steps));
    }
  }
  if (!cache_.store().health().ok()) return;
  for (const auto& [slot, record] : writes) cache_.AddToList(KeyOfSlot(slot), record, 1);
}

void Trails::LoadOnce() {
  if (std::exchange(is_loaded_, true)) return;
  std::list<Trail> loaded;
  for (size_t slot = 0; slot < kMaxTrails; ++slot) {
    const records::List list = cache_.GetList(KeyOfSlot(slot));
    records::Trail record;
    if (list.items().empty() || !record.ParseFromString(list.items(0)) || record.steps().empty()) {
      continue;
    }
    Trail& trail = loaded.emplace_back();
    trail.start_ns = record.start_unix_nanoseconds();
    trail.slot = slot;
    for (const records::Trail::Step& step : record.steps()) {
      trail.steps.push_back({step.subject(), step.variant(),
                             Digest::FromBytes(step.result_key()).value_or(Digest())});
    }
    trail.saved_steps = trail.steps.size();
  }
  loaded.sort([](const Trail& a, const Trail& b) { return a.start_ns > b.start_ns; });
  const absl::MutexLock lock(&mutex_);
  trails_.splice(trails_.end(), loaded);
  while (trails_.size() > kMaxTrails) DropOne();
}

// The oldest that leads nowhere or has a newer twin, or else the oldest of all.
void Trails::DropOne() {
  auto dropped = std::prev(trails_.end());
  for (auto trail = std::next(trails_.begin(), kRunsThatMayGrow); trail != trails_.end(); ++trail) {
    if (!trail->slot && (trail->steps.size() < 2 || trail->saved_steps > 0)) dropped = trail;
  }
  by_run_.erase(dropped->run);
  trails_.erase(dropped);
}

// Of the runs that asked for the same subjects, the last to do so keeps a slot.
std::vector<size_t> Trails::GiveSlot(Trail& trail) {
  std::vector<size_t> freed;
  std::bitset<kMaxTrails> taken;
  for (Trail& other : trails_) {
    if (&other == &trail || !other.slot) continue;
    if (HaveSameSubjects(other.steps, trail.steps)) {
      freed.push_back(*other.slot);
      other.slot.reset();
    } else {
      taken.set(*other.slot);
    }
  }
  for (size_t slot = 0; slot < kMaxTrails && !trail.slot; ++slot) {
    if (!taken[slot]) trail.slot = slot;
  }
  return freed;
}

}  // namespace cubind
