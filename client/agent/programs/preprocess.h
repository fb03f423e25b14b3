#pragma once

#include <string>

#include "client/agent/programs/tool_command.h"

namespace cubind::agent {

// What gcc or clang makes of a call's sources with -E. Empty if that fails or takes too long.
std::string Preprocess(const ToolCall& call, const ToolCommand& command);

}  // namespace cubind::agent
