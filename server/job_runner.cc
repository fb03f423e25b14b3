#include "server/job_runner.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "base/log.h"
#include "cache/keys.h"

namespace cubind {
namespace {

void LogJob(const Job& job, const Caller& caller, const Outcome& outcome) {
  const auto quoted = [](absl::string_view text) {
    return absl::StrCat("\"", absl::Utf8SafeCHexEscape(text.substr(0, 200)), "\"");
  };
  const std::string result = !outcome.status.ok() ? absl::StatusCodeToString(outcome.status.code())
                             : outcome.succeeded  ? "OK"
                                                  : "CODE_ERROR";
  LogInfo(absl::StrFormat(
      "job kind=%s name=%s target=%s result=%s seconds=%.3f key=%s toolchain=%s client=%s",
      job.task.has_link() ? "link" : "compile", quoted(NameOf(job.task)), job.task.target(), result,
      outcome.entry.build_seconds(), outcome.key.Hex().substr(0, 16), job.toolchain->info().id(),
      quoted(caller.terms().name)));
}

}  // namespace

Outcome JobRunner::Run(const Job& job, Caller& caller, const std::function<bool()>& is_wanted) {
  Attempt attempt = Compute(job, caller, is_wanted);
  Outcome& outcome = attempt.outcome;
  CountFault(outcome.status);
  if (outcome.status.ok() && !outcome.succeeded) ++counters_.code_errors;
  if (outcome.status.ok() && !caller.terms().is_background) {
    misses_.Add(attempt.recipe, attempt.uses_clock);
  }
  if (outcome.succeeded && !attempt.uses_clock) {
    cache_.PutResult(job.key, outcome.key, attempt.recipe, outcome.outputs, outcome.entry);
    outcome.recipe = std::move(attempt.recipe);
  }
  LogJob(job, caller, outcome);
  return std::move(outcome);
}

Attempt JobRunner::Compute(const Job& job, Caller& caller, const std::function<bool()>& is_wanted) {
  JobFiles files(job, caller, limits_);
  const absl::StatusOr<std::vector<absl::string_view>> inputs = files.FetchInputs();
  if (!inputs.ok()) return {{.status = inputs.status()}};

  bool has_started = false;
  const AttemptHooks hooks{is_wanted, [&] {
                             if (!std::exchange(has_started, true))
                               ++(job.task.has_link() ? counters_.links : counters_.compiles);
                           }};
  std::optional<Attempt> attempt = pch_pool_.TryCompile(job, *inputs, files, hooks);
  if (!attempt) {
    attempt = RunAttempt(job, *inputs, files, limits_, hooks);
    pch_pool_.Consider(job, *inputs, caller, *attempt);
  }
  (job.task.has_link() ? counters_.link_times : counters_.compile_times)
      .Add(attempt->outcome.entry.build_seconds());
  return *std::move(attempt);
}

void JobRunner::CountFault(const absl::Status& status) {
  if (absl::IsInternal(status)) ++counters_.worker_crashes;
  if (absl::IsDeadlineExceeded(status)) ++counters_.job_timeouts;
  if (absl::IsResourceExhausted(status)) ++counters_.job_memory_kills;
}

}  // namespace cubind
