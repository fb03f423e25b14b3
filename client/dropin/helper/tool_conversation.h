#pragma once

#include "client/dropin/helper/summary.h"
#include "client/dropin/helper/watched_service.h"
#include "client/programs/tool_frames.h"

namespace cubind::dropin {

// Takes a call of nvcc or ptxas, which came from a runner on `socket`, to its end.
void ServeToolCall(programs::ToolCall call, int socket, WatchedService& service, Summary& summary,
                   bool verify);

}  // namespace cubind::dropin
