#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "client/programs/tool_frames.h"

namespace cubind::programs {

// Nothing if it is no regular file that can be read.
std::optional<std::string> ContentOf(const std::string& path);

// Returns false unless all was written.
bool Put(int fd, std::string_view data);

// Writes each file in the manner of the tool. Returns false if one cannot be written.
bool WriteFiles(const ToolOutputs& outputs);

}  // namespace cubind::programs
