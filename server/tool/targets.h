#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/cuda/arch.h"
#include "base/limits.h"
#include "server/tool/job.h"
#include "server/tool/outcome.h"

// What the tools share that give a result for each target of a request.

namespace cubind {

absl::StatusOr<std::vector<Arch>> ReadTargets(
    const google::protobuf::RepeatedPtrField<std::string>& names, const Limits& limits);

// Fails if a cubin is asked of a virtual target.
absl::Status CheckFormat(v1::Format format, const Arch& target);
bool GivesPtx(v1::Format format, absl::Span<const Arch> targets);

// A task with all that is not its tool's own.
records::Task NewTask(const std::string& library_identity, const std::string& library_path,
                      const std::string& release, const Arch& target,
                      const std::vector<std::string>& options);

// The job's fault, if it had one. One of a worker's is followed by `activity`.
absl::Status FaultOf(const Outcome& outcome, absl::string_view activity);
absl::Status NoOutput(absl::string_view name, v1::Format format);

// Sets all but the log from the verdict in `answer`.
absl::Status FillResult(const Job& job, const Answer& answer, v1::Result& result);

}  // namespace cubind
