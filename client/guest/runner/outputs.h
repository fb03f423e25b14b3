#pragma once

#include "client/wire/tool_messages.h"

namespace cubind::runner {

// Writes each file in the manner of the tool. Returns false if one cannot be written.
bool WriteFiles(const ToolOutputs& outputs);

}  // namespace cubind::runner
