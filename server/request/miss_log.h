#pragma once

#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "cache/tier.h"
#include "server/caller/caller.h"
#include "server/tool/job.h"
#include "server/tool/outcome.h"

// The latest misses, for `explain`. They are kept in the cache, and so outlast the daemon.

namespace cubind {

// Call it before the job's result is stored.
void RecordMiss(const Job& job, const Caller& caller, const Outcome& outcome, absl::Time time);

// Newest first: those of one owner, or else everyone's.
std::vector<records::MissedJob> LatestMisses(Tier& cache, const std::optional<Digest>& owner);

}  // namespace cubind
