#include "server/pch/pch_pool.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/manifest/held_names.h"
#include "base/units.h"
#include "server/pch/prologue.h"

namespace cubind {
namespace {

constexpr int kSightingsThatPay = 2;
constexpr int kTried = -1;
constexpr size_t kMaxSightings = 10'000;
constexpr size_t kMaxCandidates = 4;
constexpr absl::Duration kMaxIdleTime = absl::Minutes(30);

Digest WithFilesRead(const Digest& prologue, const records::Recipe& recipe) {
  Hasher hasher;
  hasher.Raw(prologue.view());
  for (const v1::RealName& real : recipe.real_names()) {
    if (real.label() == kSourceLabel && FindsFilesBesideSource(recipe)) {
      hasher.Field("folder", FolderOf(real.name()));
    }
  }
  for (const records::Manifest* manifest : {&recipe.client_files(), &recipe.toolkit_files()}) {
    for (const records::File& file : manifest->files()) {
      if (file.read()) hasher.Field(file.path(), file.digest());
    }
  }
  return hasher.Finish();
}

}  // namespace

PchPool::PchPool(uint64_t memory_limit, Counters& counters, AttemptRunner run)
    : memory_limit_(memory_limit),
      counters_(counters),
      run_(std::move(run)),
      maker_(&PchPool::MakeInTurn, this) {}

PchPool::~PchPool() {
  {
    const absl::MutexLock lock(&mutex_);
    is_stopping_ = true;
  }
  maker_.join();
}

Outcome PchPool::Run(const Job& job, Caller& caller, const JobInputs& read,
                     absl::Span<const absl::string_view> inputs, const AttemptHooks& hooks) {
  JobFiles plain_files(job, caller, read);
  const std::optional<Digest> prologue = KeyOf(job, plain_files.paths(), inputs);
  for (const auto& pch : RelativesOf(prologue.value_or(Digest()))) {
    JobFiles files(job, caller, read);
    std::optional<Outcome> outcome = pch->Compile({job, inputs, files, hooks}, run_);
    if (!outcome) continue;
    // The time is spent, or nobody waits any more.
    if (absl::IsDeadlineExceeded(outcome->status()) || absl::IsCancelled(outcome->status())) {
      return *std::move(outcome);
    }
    const Verdict* built = outcome->built();
    if (built == nullptr || absl::StrContains(built->entry.log(), "precompiled header")) break;
    NoteUse(pch);
    return *std::move(outcome);
  }
  Outcome outcome = run_({job, inputs, plain_files, hooks});
  if (prologue && outcome.built() != nullptr && plain_files.header_bytes() >= kMinPchHeaderBytes) {
    Consider(*prologue, job, caller, outcome);
  }
  return outcome;
}

std::vector<std::shared_ptr<const Pch>> PchPool::RelativesOf(const Digest& prologue) {
  std::vector<std::shared_ptr<const Pch>> relatives;
  const absl::MutexLock lock(&mutex_);
  for (const Entry& entry : entries_) {
    if (entry.prologue == prologue && !entry.pch->IsOrphaned()) relatives.push_back(entry.pch);
  }
  return relatives;
}

void PchPool::NoteUse(const std::shared_ptr<const Pch>& pch) {
  counters_.Add(v1::Stats::kPrecompiledHeaderUsesFieldNumber);
  const absl::MutexLock lock(&mutex_);
  if (const auto used = std::ranges::find(entries_, pch, &Entry::pch); used != entries_.end()) {
    used->last_use = absl::Now();
    entries_.splice(entries_.begin(), entries_, used);
  }
}

void PchPool::Consider(const Digest& prologue, const Job& job, Caller& caller,
                       const Outcome& outcome) {
  const Digest with_files = WithFilesRead(prologue, outcome.recipe);
  const absl::MutexLock lock(&mutex_);
  Trim();
  if (sightings_.size() >= kMaxSightings) sightings_.clear();
  int& sightings = sightings_[with_files];
  if (sightings == kTried) return;
  ++sightings;
  if (sightings < kSightingsThatPay || candidates_.size() >= kMaxCandidates) return;
  sightings = kTried;
  candidates_.push_back({prologue, with_files, job, caller.shared_from_this(), *outcome.built()});
}

// That of the job, but for its name and what follows its prologue. A precompiled header holds the
// real paths of its files.
std::optional<Digest> PchPool::KeyOf(const Job& job, const RealPaths& paths,
                                     absl::Span<const absl::string_view> inputs) const {
  if (memory_limit_ == 0 || !job.tool->MayUsePch(job.task)) return std::nullopt;
  const absl::string_view prologue = PrologueOf(inputs[0]);
  if (prologue.empty()) return std::nullopt;
  records::Task task = job.task;
  records::Compile& compile = *task.mutable_compile();
  compile.set_name(std::string(FolderOf(compile.name())));
  compile.set_text(Digest::Of(prologue).bytes());
  compile.clear_name_expressions();
  for (const RealPaths::Folder& folder : paths.folders()) {
    if (folder.label != kSourceLabel || folder.is_anchored) task.add_options(folder.prefix);
  }
  return job.tool->KeyOf(task, job.toolchain->info.id() + job.toolchain->layout.folder);
}

void PchPool::MakeInTurn() {
  const auto has_work = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return is_stopping_ || !candidates_.empty();
  };
  while (!is_stopping_) {
    std::optional<Candidate> candidate;
    {
      const absl::MutexLock lock(&mutex_);
      mutex_.AwaitWithTimeout(absl::Condition(&has_work), absl::Minutes(1));
      Trim();
      if (is_stopping_ || candidates_.empty()) continue;
      candidate = std::move(candidates_.front());
      candidates_.pop_front();
    }
    Make(*candidate);
  }
}

void PchPool::Make(const Candidate& candidate) {
  absl::StatusOr<std::shared_ptr<const Pch>> pch =
      Pch::Make(candidate.job, *candidate.caller, candidate.verdict, run_,
                {[this] { return !is_stopping_; }});
  if (pch.ok() && (*pch)->size() > memory_limit_) {
    pch = absl::ResourceExhaustedError(
        absl::StrCat("at ", FormatByteSize((*pch)->size()), " it passes --pch-memory"));
  }
  const std::string subject =
      "precompiled header for " + candidate.job.tool->NameOf(candidate.job.task);
  if (!pch.ok()) {
    LogInfo(absl::StrCat("no ", subject, ": ", pch.status().message()));
    return;
  }
  {
    const absl::MutexLock lock(&mutex_);
    entries_.push_front({candidate.prologue, candidate.prologue_and_files, *pch, absl::Now()});
    Trim();
  }
  counters_.Add(v1::Stats::kPrecompiledHeadersFieldNumber);
  LogInfo(absl::StrCat("made a ", subject, ", of ", FormatByteSize((*pch)->size())));
}

void PchPool::Trim() {
  uint64_t size = 0;
  entries_.remove_if([&](const Entry& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!entry.pch->IsOrphaned() && absl::Now() - entry.last_use < kMaxIdleTime &&
        size + entry.pch->size() <= memory_limit_) {
      size += entry.pch->size();
      return false;
    }
    sightings_.erase(entry.prologue_and_files);
    return true;
  });
}

}  // namespace cubind
