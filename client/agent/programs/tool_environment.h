#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/agent/programs/tool.h"
#include "client/wire/tool_messages.h"

namespace cubind::agent {

// The caller's variables, with the library that watches getenv in the shim's place. So the tool's
// own steps are not served.
std::vector<std::string> EnvironmentOfRun(const ToolCall& call);

// Those that are in the key before the tool has run: the loader's, which getenv does not show, and
// those that name folders which may move or in which a link looks for libraries.
std::map<std::string, std::string> VariablesInKey(const Tool& tool, const ToolCall& call,
                                                  bool is_link);
bool HoldsIncludeFolders(absl::string_view variable);

// The variables that a run of the tool depended on, beside those of the key.
struct VariablesRead {
  static VariablesRead Of(const Tool& tool, const std::vector<ToolStep>& steps);

  std::set<std::string> names;
  // A step could read them all.
  bool are_all = false;
};

// Those of the caller's that count when all do, as NAME=VALUE.
std::set<std::string> AllCountedVariables(const Tool& tool, const ToolCall& call);

std::optional<std::string> FindVariable(const ToolCall& call, absl::string_view name);

// Whether the step is GCC's driver or its compiler.
bool IsGcc(const ToolStep& step);
bool AsksFor(const ToolStep& step, absl::string_view variable);

}  // namespace cubind::agent
