#include "server/pch_pool.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/options.h"
#include "base/units.h"
#include "cache/keys.h"
#include "server/machine.h"
#include "server/prologue.h"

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
  for (const records::Manifest* manifest : {&recipe.client_files(), &recipe.toolkit_files()}) {
    for (const records::File& file : manifest->files()) {
      if (file.read()) hasher.Field(file.path(), file.digest());
    }
  }
  return hasher.Finish();
}

}  // namespace

PchPool::PchPool(const Config& config, Counters& counters)
    : limits_(config.limits),
      workers_(config.workers),
      memory_limit_(config.pch_memory ? *config.pch_memory : DefaultPchMemory()),
      counters_(counters),
      maker_(&PchPool::MakeInTurn, this) {}

PchPool::~PchPool() {
  {
    const absl::MutexLock lock(&mutex_);
    is_stopping_ = true;
  }
  maker_.join();
}

std::optional<Attempt> PchPool::TryCompile(const Job& job,
                                           absl::Span<const absl::string_view> inputs,
                                           const JobFiles& files, const AttemptHooks& hooks) {
  const std::optional<Digest> key = KeyOf(job, inputs);
  std::vector<std::shared_ptr<const Pch>> relatives;
  {
    const absl::MutexLock lock(&mutex_);
    for (const Entry& entry : entries_) {
      if (entry.prologue == key && !entry.pch->IsOrphaned()) relatives.push_back(entry.pch);
    }
  }
  for (const std::shared_ptr<const Pch>& pch : relatives) {
    std::optional<Attempt> attempt = pch->Compile(job, inputs, files, limits_, hooks);
    if (!attempt) continue;
    const Outcome& outcome = attempt->outcome;
    // The time is spent, or nobody waits any more.
    if (absl::IsDeadlineExceeded(outcome.status) || absl::IsCancelled(outcome.status))
      return attempt;
    if (!outcome.succeeded || absl::StrContains(outcome.entry.log(), "precompiled header")) break;

    ++counters_.precompiled_header_uses;
    const absl::MutexLock lock(&mutex_);
    if (const auto used = std::ranges::find(entries_, pch, &Entry::pch); used != entries_.end()) {
      used->last_use = absl::Now();
      entries_.splice(entries_.begin(), entries_, used);
    }
    return attempt;
  }
  return std::nullopt;
}

void PchPool::Consider(const Job& job, absl::Span<const absl::string_view> inputs, Caller& caller,
                       const Attempt& attempt) {
  if (!attempt.outcome.succeeded || attempt.header_bytes < kMinPchHeaderBytes) return;
  const std::optional<Digest> key = KeyOf(job, inputs);
  if (!key) return;
  const Digest with_files = WithFilesRead(*key, attempt.recipe);

  const absl::MutexLock lock(&mutex_);
  Trim();
  if (sightings_.size() >= kMaxSightings) sightings_.clear();
  int& sightings = sightings_[with_files];
  if (sightings == kTried || ++sightings < kSightingsThatPay ||
      candidates_.size() >= kMaxCandidates) {
    return;
  }
  sightings = kTried;
  candidates_.push_back({*key, with_files, job, caller.shared_from_this(), attempt.outcome});
}

// That of the job, but for its name and what follows its prologue.
std::optional<Digest> PchPool::KeyOf(const Job& job,
                                     absl::Span<const absl::string_view> inputs) const {
  if (memory_limit_ == 0 || job.task.has_link() || !job.toolchain->makes_pch()) return std::nullopt;
  const absl::string_view prologue = PrologueOf(inputs[0]);

  // Debug information names the program that the header was made in.
  if (prologue.empty() || HasOption(OptionsOf(job.task), Option::Kind::kDebug)) return std::nullopt;
  records::Task task = job.task;
  records::Compile& compile = *task.mutable_compile();
  compile.set_name(std::string(FolderOf(compile.name())));
  compile.set_text(Digest::Of(prologue).bytes());
  compile.clear_name_expressions();
  return TaskKey(task, job.toolchain->layout().folder);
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
      Pch::Make(candidate.job, *candidate.caller, candidate.outcome, limits_,
                [this] { return !is_stopping_; });
  // It took one worker more than the daemon keeps.
  candidate.job.toolchain->EndIdleWorkersBeyond(workers_);
  if (pch.ok() && (*pch)->size() > memory_limit_) {
    pch = absl::ResourceExhaustedError(
        absl::StrCat("at ", FormatByteSize((*pch)->size()), " it passes --pch-memory"));
  }
  const std::string subject = "precompiled header for " + NameOf(candidate.job.task);
  if (!pch.ok()) {
    LogInfo(absl::StrCat("no ", subject, ": ", pch.status().message()));
    return;
  }
  {
    const absl::MutexLock lock(&mutex_);
    entries_.push_front({candidate.prologue, candidate.prologue_and_files, *pch, absl::Now()});
    Trim();
  }
  ++counters_.precompiled_headers;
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
