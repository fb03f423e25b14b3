#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/programs/tool_frames.h"
#include "client/programs/tool_options.h"

namespace cubind::programs {

// The reasons for passing through a link of what is built already, and a call that compiles
// nothing. No cache could be warm for them.
inline constexpr char kPlainLink[] = "a link by nvcc";
inline constexpr char kPreprocessing[] = "preprocessing by nvcc";

// A call of nvcc or ptxas that compiles one source into one file, with its options files and the
// variables that hold options read in.
struct ToolCommand {
  // An option that the result may depend on.
  struct Setting {
    ToolOption::Role role = ToolOption::Role::kPlain;
    std::string name;  // The long one, with its dashes. Empty for a word that is not known.
    std::string value;

    bool operator==(const Setting&) const = default;
  };

  // Fails with UNIMPLEMENTED and the reason if the real tool must take the call, and with
  // CANCELLED if the call is no work at all, as with --version.
  static absl::StatusOr<ToolCommand> Parse(const ToolCall& call);

  std::vector<Setting> settings;
  std::vector<std::string> options_files;
  std::string input;
  std::string output;
  // Both are empty unless a dependency file is wanted.
  std::string dependency_file;
  std::string dependency_target;
  // For people, such as "sm_90".
  std::string target;
  // Whether the output has host code.
  bool is_object = false;
};

// The value of one of the caller's variables, or "".
std::string VariableOf(const ToolCall& call, absl::string_view name);

// nvcc gives its steps' words to a shell, so the steps may see other text than this.
bool IsRewrittenByShell(absl::string_view word);

// The path by which any process finds what the caller means by `path`.
std::string FromCaller(const ToolCall& call, absl::string_view path);

}  // namespace cubind::programs
