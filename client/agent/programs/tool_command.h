#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/agent/programs/tool.h"
#include "client/wire/tool_messages.h"

namespace cubind::agent {

// A call of a tool, with its options files and the variables that hold options read in.
struct ToolCommand : CallFiles {
  // An option that the result may depend on.
  struct Setting {
    ToolOption::Role role = ToolOption::Role::kPlain;
    std::string name;  // The long one, with its dashes. Empty for a word that is not known.
    std::string value;

    bool operator==(const Setting&) const = default;
  };

  // Fails with the reason if the real tool must take the call.
  static absl::StatusOr<ToolCommand> Parse(const Tool& tool, const ToolCall& call);

  std::vector<Setting> settings;
  std::vector<std::string> options_files;
  // The words that are left without those which say what to make and where.
  std::vector<std::string> words_to_preprocess;
  // For people, such as "sm_90".
  std::string target;
};

// The value of one of the caller's variables, or "".
std::string VariableOf(const ToolCall& call, absl::string_view name);

// nvcc gives its steps' words to a shell, so the steps may see other text than this.
bool IsRewrittenByShell(absl::string_view word);

// The path by which any process finds what the caller means by `path`.
std::string FromCaller(const ToolCall& call, absl::string_view path);

}  // namespace cubind::agent
