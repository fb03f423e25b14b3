#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/programs/tool_frames.h"

namespace cubind::programs {

// The caller's variables for a run whose options have all been read into its words, and whose
// inner steps are not to be served.
std::vector<std::string> EnvironmentOfRun(const ToolCall& call);

// Those of them that the tool, its steps or a host compiler are known to read. The kernel cannot
// show that.
std::map<std::string, std::string> VariablesInKey(const ToolCall& call);

bool HoldsIncludeFolders(absl::string_view variable);

}  // namespace cubind::programs
