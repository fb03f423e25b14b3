#include "server/request/job_runner.h"

#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "server/caller/client_job.h"
#include "server/request/miss_log.h"
#include "server/tool/name_traces.h"
#include "server/tool/nvrtc.h"

namespace cubind {
namespace {

void LogJob(const Job& job, const Caller& caller, const Outcome& outcome, double seconds) {
  const auto quoted = [](absl::string_view text) {
    return absl::StrCat("\"", absl::Utf8SafeCHexEscape(text.substr(0, 200)), "\"");
  };
  const Verdict* verdict = outcome.verdict();
  const std::string result = outcome.built() != nullptr ? "OK"
                             : verdict != nullptr
                                 ? "CODE_ERROR"
                                 : absl::StatusCodeToString(outcome.status().code());
  LogInfo(absl::StrFormat(
      "job kind=%s name=%s target=%s result=%s seconds=%.3f key=%s toolchain=%s client=%s",
      job.tool->kind(), quoted(job.tool->NameOf(job.task)), job.task.target(), result, seconds,
      (verdict != nullptr ? verdict->key : job.key).Hex().substr(0, 16),
      job.toolchain ? job.toolchain->info.id() : "client", quoted(caller.terms().name)));
}

Job WithSeedOf(Job job, const Digest& files) {
  job.seed = SeedOfKey(Hasher().Raw(job.key.view()).Raw(files.view()).Finish());
  return job;
}

}  // namespace

JobRunner::JobRunner(const Config& config, Workers& workers, Tiers& tiers, Counters& counters)
    : tiers_(tiers),
      counters_(counters),
      pch_pool_(config.pch_memory.value_or(0), counters,
                [&workers](const Attempt& attempt) { return workers.Run(attempt); }) {}

Outcome JobRunner::Run(const Job& job, Caller& caller, const std::function<bool()>& is_wanted) {
  const absl::Time start = absl::Now();
  Outcome outcome = Compute(job, caller, is_wanted);
  const double seconds = absl::ToDoubleSeconds(absl::Now() - start);
  counters_.AddJobTime(job.tool->kind(), seconds);
  // A wrong guess is no error in anyone's code.
  if (!caller.terms().premise || outcome.verdict() == nullptr) CountFailure(outcome);
  if (outcome.verdict() != nullptr && !caller.terms().is_background) {
    RecordMiss(job, caller, outcome, start);
  }
  if (auto* error = std::get_if<Outcome::CodeError>(&outcome.ending)) {
    error->entry.set_is_error(job.keeps_errors && outcome.is_repeatable &&
                              job.tool->IsRepeatableError(error->entry.log()));
  }
  if (const Verdict* verdict = outcome.verdict();
      verdict != nullptr && tiers_.IsRejected(verdict->key, verdict->entry)) {
    outcome.ending = Outcome::Fault{absl::DataLossError("result that --verify found wrong")};
  }
  if (outcome.IsStored()) {
    caller.blobs().Keep();
    tiers_.Put(caller.layers(), caller.terms().program, job, outcome.recipe, *outcome.verdict());
  }
  LogJob(job, caller, outcome, seconds);
  return outcome;
}

Outcome JobRunner::Compute(const Job& job, Caller& caller, const std::function<bool()>& is_wanted) {
  if (job.tool->runs_on_client()) {
    Outcome outcome = RunOnClient(job, caller);
    if (outcome.built() != nullptr) counters_.Add(job.tool->counter());
    return outcome;
  }
  bool has_started = false;
  const auto count = [&] {
    if (std::exchange(has_started, true)) return;
    counters_.Add(job.tool->counter());
    if (caller.terms().premise) counters_.Add(v1::Stats::kCompiledAheadFieldNumber);
  };
  const auto run = [&](const Job& seeded) {
    JobInputs read(seeded, caller);
    const absl::StatusOr<std::vector<absl::string_view>> inputs = read.FetchNamed();
    if (!inputs.ok()) return Outcome::Of(inputs.status());
    return pch_pool_.Run(seeded, caller, read, *inputs, {is_wanted, count});
  };
  if (job.seed == 0 || !IsLinkable(job.task)) return run(job);

  // Units of one key can meet in a link, so the seed must also tell their places and headers apart.
  // The offer has the headers, unless a macro names one or it is very large.
  Outcome outcome = run(WithSeedOf(job, caller.files().OfferDigestOf(job.source)));
  const Verdict* built = outcome.built();
  if (built == nullptr || !built->may_clash ||
      caller.files().OfferCovers(job.source, outcome.recipe.client_files())) {
    return outcome;
  }
  return run(WithSeedOf(job, built->key));
}

void JobRunner::CountFailure(const Outcome& outcome) {
  const absl::Status status = outcome.status();
  if (status.ok() && outcome.built() == nullptr) counters_.Add(v1::Stats::kCodeErrorsFieldNumber);
  if (absl::IsInternal(status)) counters_.Add(v1::Stats::kWorkerCrashesFieldNumber);
  if (absl::IsDeadlineExceeded(status)) counters_.Add(v1::Stats::kJobTimeoutsFieldNumber);
  if (absl::IsResourceExhausted(status)) counters_.Add(v1::Stats::kJobMemoryKillsFieldNumber);
}

}  // namespace cubind
