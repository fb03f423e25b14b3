#include "client/agent/programs/tool_environment.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/os/file.h"
#include "client/wire/run.h"

namespace cubind::agent {
namespace {

constexpr absl::string_view kInKey[] = {"LD_PRELOAD", "LD_AUDIT", "CPATH", "C_INCLUDE_PATH",
                                        "CPLUS_INCLUDE_PATH"};

constexpr absl::string_view kExempt[] = {
    // Where temporary files go.
    "TMPDIR", "TMP", "TEMP", "TEMPDIR",
    // Their whole effect shows in the files that were touched, or in the paths that a result holds.
    "PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "PWD",
    // What shells and make note about themselves. gcc looks there for make's job server.
    "_", "OLDPWD", "SHLVL", "MAKEFLAGS", "MFLAGS", "MAKELEVEL",
    // It counts once there are messages on a terminal.
    "TERM"};

bool Counts(const Tool& tool, absl::string_view name) {
  const bool is_in_key_as_option =
      name == tool.words_before || name == tool.words_after || name == tool.host_compiler_variable;
  return !is_in_key_as_option &&
         std::ranges::count(kInKey, name) + std::ranges::count(kExempt, name) == 0 &&
         !absl::StartsWith(name, "CUBIND_");
}

bool IsInName(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// nvcc runs each step as `sh -c COMMAND`. Returns false unless that only starts one program.
bool AddVariablesOfCommand(const ToolStep& step, std::set<std::string>& names) {
  if (FileNameOf(step.program) != "sh" || step.arguments.size() < 3 || step.arguments[1] != "-c") {
    return false;
  }
  const absl::string_view command = step.arguments.back();
  const absl::string_view first = command.substr(0, command.find(' '));
  for (const char* builtin : {".", "source", "eval", "exec", "command", "export", "set"}) {
    if (first == builtin) return false;
  }
  names.insert(absl::StrCat("BASH_FUNC_", absl::StrReplaceAll(first, {{"\"", ""}}), "%%"));
  char quote = 0;
  for (size_t at = 0; at < command.size(); ++at) {
    const char c = command[at];
    if (quote == '\'' || c == quote) {
      if (c == quote) quote = 0;
    } else if (c == '\\') {
      ++at;
    } else if (c == '$') {
      absl::string_view rest = command.substr(at + 1);
      const bool has_braces = absl::ConsumePrefix(&rest, "{");
      const std::string name(rest.begin(), std::ranges::find_if_not(rest, IsInName));
      if (name.empty() || (has_braces && !absl::StartsWith(rest.substr(name.size()), "}"))) {
        return false;
      }
      names.insert(name);
    } else if (c == '`' || (quote == 0 && absl::StrContains(";&|(\n", c))) {
      return false;
    } else if (quote == 0 && c == '~') {
      names.insert("HOME");
    } else if (quote == 0 && (c == '"' || c == '\'')) {
      quote = c;
    }
  }
  return true;
}

}  // namespace

std::vector<std::string> EnvironmentOfRun(const ToolCall& call) {
  std::vector<std::string> environment = call.environment;
  for (std::string& variable : environment) {
    if (!absl::StartsWith(variable, "LD_PRELOAD=")) continue;
    absl::StrReplaceAll({{kShimFile, kStepPreloadFile}}, &variable);
  }
  return environment;
}

std::map<std::string, std::string> VariablesInKey(const Tool& tool, const ToolCall& call,
                                                  bool is_link) {
  std::map<std::string, std::string> variables;
  for (const char* name : {"LIBRARY_PATH", "LD_LIBRARY_PATH"}) {
    if (const auto folders = FindVariable(call, name); folders && is_link) {
      variables.emplace(name, *folders);
    }
  }
  if (const auto compiler = FindVariable(call, tool.host_compiler_variable)) {
    variables.emplace(tool.host_compiler_variable, *compiler);
  }
  for (const absl::string_view name : kInKey) {
    std::optional<std::string> value = FindVariable(call, name);
    if (!value || (!tool.is_driver && !absl::StartsWith(name, "LD_"))) continue;
    if (name == "LD_PRELOAD") {
      std::vector<std::string> libraries =
          absl::StrSplit(*value, absl::ByAnyChar(": "), absl::SkipEmpty());
      std::erase_if(libraries, [](auto& path) { return absl::EndsWith(path, kShimFile); });
      value = absl::StrJoin(libraries, ":");
    }
    if (!value->empty()) variables.emplace(name, *std::move(value));
  }
  return variables;
}

bool HoldsIncludeFolders(absl::string_view variable) {
  return variable == "CPATH" || variable == "C_INCLUDE_PATH" || variable == "CPLUS_INCLUDE_PATH";
}

VariablesRead VariablesRead::Of(const Tool& tool, const std::vector<ToolStep>& steps) {
  VariablesRead read;
  for (const ToolStep& step : steps) {
    std::ranges::copy_if(step.variables, std::inserter(read.names, read.names.end()),
                         [&](const std::string& name) { return Counts(tool, name); });
    // GCC, GNU's linkers and LLVM hold the whole environment only to hand it to their own steps.
    const bool asks_by_name = step.reach == ToolStep::Reach::kGetenv || IsGcc(step) ||
                              AsksFor(step, "COLLECT_NO_DEMANGLE") ||
                              AsksFor(step, "COLLECT_GCC") ||
                              AsksFor(step, "LLVM_OVERRIDE_PRODUCER");
    if (!asks_by_name && !AddVariablesOfCommand(step, read.names)) read.are_all = true;
  }
  return read;
}

std::set<std::string> AllCountedVariables(const Tool& tool, const ToolCall& call) {
  std::set<std::string> variables;
  for (const std::string& variable : call.environment) {
    if (Counts(tool, variable.substr(0, variable.find('=')))) variables.insert(variable);
  }
  return variables;
}

std::optional<std::string> FindVariable(const ToolCall& call, absl::string_view name) {
  for (absl::string_view variable : call.environment) {
    if (!name.empty() && absl::ConsumePrefix(&variable, name) &&
        absl::ConsumePrefix(&variable, "=")) {
      return std::string(variable);
    }
  }
  return std::nullopt;
}

bool IsGcc(const ToolStep& step) { return AsksFor(step, "GCC_EXEC_PREFIX"); }

bool AsksFor(const ToolStep& step, absl::string_view variable) {
  return std::ranges::count(step.variables, variable) > 0;
}

}  // namespace cubind::agent
