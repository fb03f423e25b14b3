#pragma once

#include "server/caller/caller.h"
#include "server/tool/job.h"
#include "server/tool/outcome.h"

namespace cubind {

// For the request's own thread. Has the client do the job, and takes its word for the outcome.
Outcome RunOnClient(const Job& job, Caller& caller);

}  // namespace cubind
