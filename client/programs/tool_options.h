#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace cubind::programs {

// An option of nvcc or ptxas, and what it means for a cache.
struct ToolOption {
  enum class Role : uint8_t {
    kPlain,
    kPhase,  // Chooses what the output is.
    kOutput,
    kOutputFolder,
    kDependencies,
    kDependencyFile,
    kDependencyTarget,
    kOptionsFile,
    kThreads,
    kIncludeFolder,
    kSystemFolder,
    kPreInclude,
    kHostCompiler,
    kQuery,  // Prints something, and compiles nothing.
    kPreprocess,
    kLink,      // Links or runs a program.
    kUnserved,  // Has effects that a hit could not have.
  };

  absl::string_view name;
  absl::string_view short_name;
  bool takes_value = false;
  Role role = Role::kPlain;
};

struct OptionWord {
  const ToolOption* option = nullptr;
  // The value, if it is in the same word.
  std::optional<std::string> value;
};

// Reads a word that starts with '-'. Returns nothing for an option that the tool does not document.
std::optional<OptionWord> ReadOptionWord(absl::string_view tool, absl::string_view word);

}  // namespace cubind::programs
