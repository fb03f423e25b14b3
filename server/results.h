#pragma once

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "server/cache_search.h"
#include "server/job.h"

namespace cubind {

// Puts a job's outcome in the terms of its request: the output that was asked for, and the names
// of this request's fragments and toolkit. A fault becomes the status.
absl::Status FillResult(const Job& job, const Answer& answer, v1::Result& result);

// The same for a link's source fragments: their logs and lowered names.
absl::Status AddSourceFragments(absl::Span<const Job> jobs, absl::Span<const Answer> answers,
                                v1::Result& result);

}  // namespace cubind
