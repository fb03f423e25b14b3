#pragma once

#include <sys/types.h>

#include "client/wire/tool_messages.h"

namespace cubind::runner {

// Writes each file in the manner of the tool. Returns false if one cannot be written.
bool WriteFiles(const ToolOutputs& outputs);

// The mode that GNU's linker gives an output which has `mode`.
mode_t MadeExecutable(mode_t mode);

}  // namespace cubind::runner
