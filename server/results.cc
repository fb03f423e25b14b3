#include "server/results.h"

#include "absl/strings/str_replace.h"
#include "cache/keys.h"
#include "server/plan.h"

namespace cubind {
namespace {

std::string InRequestTerms(const Job& job, absl::string_view text) {
  if (!job.task.has_link() || text.empty()) return job.toolchain->WithRealHeaderPaths(text);
  std::vector<std::pair<std::string, std::string>> names;
  for (const records::LinkInput& input : job.task.link().inputs()) {
    names.emplace_back(worker::FragmentPlaceholder(names.size()), input.name());
  }
  return absl::StrReplaceAll(text, names);
}

absl::Status FaultOf(const Job& job, const Outcome& outcome) {
  const absl::Status& status = outcome.status;
  if (status.ok()) return status;
  const std::string message = InRequestTerms(job, status.message());
  const bool is_workers = absl::IsInternal(status) || absl::IsDeadlineExceeded(status) ||
                          absl::IsResourceExhausted(status);
  if (!is_workers) return {status.code(), message};
  return {status.code(),
          absl::StrCat(message, job.task.has_link() ? " while linking " : " while compiling ",
                       NameOf(job.task), " for ", job.task.target(),
                       job.task.has_link() ? "; a damaged fragment can cause this" : "")};
}

}  // namespace

absl::Status FillResult(const Job& job, const Answer& answer, v1::Result& result) {
  const Outcome& outcome = *answer.outcome;
  CUBIND_RETURN_IF_ERROR(FaultOf(job, outcome));
  result.set_target(job.task.target());
  result.set_succeeded(outcome.succeeded);
  result.set_key(outcome.key.bytes());
  result.set_origin(answer.origin);
  result.set_log(InRequestTerms(job, outcome.entry.log()));
  result.mutable_lowered_names()->MergeFrom(outcome.entry.lowered_names());
  result.set_build_seconds(outcome.entry.build_seconds());
  result.set_may_change(result.may_change() || outcome.may_change);

  for (const records::Output& stored : outcome.entry.outputs()) {
    const bool is_asked_for = stored.format() == job.format;
    if (!is_asked_for && job.need != Job::Need::kAll) continue;
    v1::Output& output = is_asked_for ? *result.mutable_output() : *result.add_other_outputs();
    const absl::string_view data = outcome.FindOutput(stored.digest())->data();
    output.set_format(stored.format());
    output.set_digest(stored.digest());
    // set_data would make a temporary copy.
    output.mutable_data()->assign(data.data(), data.size());
  }
  if (outcome.succeeded && !result.has_output() && job.need != Job::Need::kAll) {
    return absl::InvalidArgumentError(absl::StrCat("with these options, ", NameOf(job.task),
                                                   " gives no ", DescribeFormat(job.format)));
  }
  return absl::OkStatus();
}

absl::Status AddSourceFragments(absl::Span<const Job> jobs, absl::Span<const Answer> answers,
                                v1::Result& result) {
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Outcome& outcome = *answers[i].outcome;
    CUBIND_RETURN_IF_ERROR(FaultOf(jobs[i], outcome));
    result.mutable_lowered_names()->MergeFrom(outcome.entry.lowered_names());
    result.set_may_change(result.may_change() || outcome.may_change);
    if (outcome.entry.log().empty()) continue;
    v1::FragmentLog& log = *result.add_fragment_logs();
    log.set_fragment(jobs[i].source);
    log.set_log(InRequestTerms(jobs[i], outcome.entry.log()));
  }
  return absl::OkStatus();
}

}  // namespace cubind
