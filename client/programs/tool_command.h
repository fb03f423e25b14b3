#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/programs/tool_frames.h"
#include "client/programs/tool_options.h"

namespace cubind::programs {

// The reason for passing through a link of what is built already. No cache could be warm for it.
inline constexpr char kPlainLink[] = "a link by nvcc";

// A call of nvcc or ptxas that compiles one source into one file, with its options files and the
// variables that hold options read in.
struct ToolCommand {
  // An option that the result may depend on.
  struct Setting {
    ToolOption::Role role = ToolOption::Role::kPlain;
    std::string name;  // The long one, with its dashes. Empty for one that nvcc only forwards.
    std::string value;
  };

  // Fails with UNIMPLEMENTED and the reason if the real tool must take the call, and with
  // CANCELLED if the call is no work at all, as with --version.
  static absl::StatusOr<ToolCommand> Parse(const ToolCall& call);

  // For the real tool: all but its name, and where its outputs go.
  std::vector<std::string> words;
  std::vector<Setting> settings;
  std::string input;
  std::string output;
  // Both are empty unless a dependency file is wanted.
  std::string dependency_file;
  std::string dependency_target;
  // For people, such as "sm_90".
  std::string target;
  // Whether the output holds paths for a debugger, and names that must be unique in a link.
  bool has_debug_paths = false;
  bool is_relocatable = false;
};

// The value of one of the caller's variables, or "".
std::string VariableOf(const ToolCall& call, absl::string_view name);

// The path by which any process finds what the caller means by `path`.
std::string FromCaller(const ToolCall& call, absl::string_view path);

}  // namespace cubind::programs
