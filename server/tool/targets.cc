#include "server/tool/targets.h"

#include <algorithm>

#include "base/status.h"
#include "cache/keys.h"
#include "cache/rejections.h"
#include "server/tool/tool.h"

namespace cubind {

absl::StatusOr<std::vector<Arch>> ReadTargets(
    const google::protobuf::RepeatedPtrField<std::string>& names, const Limits& limits) {
  if (names.empty()) return absl::InvalidArgumentError("the request names no target");
  CUBIND_RETURN_IF_ERROR(CheckCount("targets", names.size(), limits.max_targets, "--max-targets"));
  std::vector<Arch> targets;
  for (const std::string& name : names) {
    CUBIND_ASSIGN_OR_RETURN(targets.emplace_back(), Arch::Parse(name));
  }
  return targets;
}

absl::Status CheckFormat(v1::Format format, const Arch& target) {
  if (!target.is_virtual || format != v1::FORMAT_CUBIN) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(target.Name(), " gives PTX, not a cubin; for a cubin, name sm_", target.number));
}

bool GivesPtx(v1::Format format, absl::Span<const Arch> targets) {
  return format == v1::FORMAT_PTX || std::ranges::any_of(targets, &Arch::is_virtual);
}

records::Task NewTask(const std::string& library_identity, const std::string& library_path,
                      const std::string& release, const Arch& target,
                      const std::vector<std::string>& options) {
  records::Task task;
  task.set_key_version(kKeyVersion);
  task.set_library(library_identity);
  task.set_library_path(library_path);
  task.set_library_version(release);
  task.set_target(target.Name());
  task.mutable_options()->Add(options.begin(), options.end());
  return task;
}

absl::Status FaultOf(const Outcome& outcome, absl::string_view activity) {
  absl::Status status = outcome.status();
  const bool is_workers = absl::IsInternal(status) || absl::IsDeadlineExceeded(status) ||
                          absl::IsResourceExhausted(status);
  if (!is_workers) return status;
  return {status.code(), absl::StrCat(status.message(), " while ", activity)};
}

absl::Status NoOutput(absl::string_view name, v1::Format format) {
  return absl::InvalidArgumentError(absl::StrCat("with these options, ", name, " gives no ",
                                                 format == v1::FORMAT_CUBIN ? "cubin"
                                                 : format == v1::FORMAT_PTX ? "PTX"
                                                                            : "LTO-IR"));
}

absl::Status FillResult(const Job& job, const Answer& answer, v1::Result& result) {
  const Verdict& verdict = *answer.outcome->verdict();
  result.set_target(job.task.target());
  result.set_succeeded(answer.outcome->built() != nullptr);
  result.set_is_repeatable_error(job.keeps_errors && verdict.entry.is_error());
  result.set_key(verdict.key.bytes());
  result.set_receipt(Receipt::Of(verdict.key, verdict.entry).bytes());
  result.set_origin(answer.origin);
  result.mutable_lowered_names()->MergeFrom(verdict.entry.lowered_names());
  result.set_build_seconds(verdict.entry.build_seconds());
  result.set_may_change(result.may_change() || verdict.may_change);
  if (!result.succeeded() && !result.is_repeatable_error()) return absl::OkStatus();

  for (const records::Output& stored : verdict.entry.outputs()) {
    const bool is_asked_for = stored.format() == job.format;
    if (!is_asked_for && job.need != Job::Need::kAll) continue;
    v1::Output& output = is_asked_for ? *result.mutable_output() : *result.add_other_outputs();
    const absl::string_view data = verdict.BytesOf(stored)->data();
    output.set_format(stored.format());
    output.set_digest(stored.digest());
    // set_data would make a temporary copy.
    output.mutable_data()->assign(data.data(), data.size());
  }
  if (result.succeeded() && !result.has_output() && job.need != Job::Need::kAll) {
    return NoOutput(job.tool->NameOf(job.task), job.format);
  }
  return absl::OkStatus();
}

}  // namespace cubind
