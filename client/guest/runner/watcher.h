#pragma once

#include "client/wire/tool_messages.h"

namespace cubind::runner {

// Runs the caller's command as it was given, and reports what it did. A child of this process
// does the watching, since that may have to go on after the call has ended.
ToolReport RunWatched(const ToolCall& call, const ToolOrder& order);

}  // namespace cubind::runner
