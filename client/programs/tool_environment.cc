#include "client/programs/tool_environment.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/dropin/launch.h"

namespace cubind::programs {
namespace {

// How the entries start: with '=' it is one name, and without it a family.
constexpr absl::string_view kReadByBoth[] = {"LD_PRELOAD=", "LD_AUDIT=", "PTXAS_", "OCG_"};
constexpr absl::string_view kReadByNvcc[] = {
    // nvcc and its profile
    "NVCC_CCBIN=", "INCLUDES=", "SYSTEM_INCLUDES=", "CUDAFE_FLAGS=", "CICC_PATH=", "NVASM_FLAGS=",
    "NVLINK_FLAGS=", "TOP=", "compiler-bindir=",
    // Its steps
    "NVVM", "NV_NVVM_", "LIBNVVM_", "LLVM_OVERRIDE_PRODUCER=", "EDG_",
    // gcc, clang, and the wrappers of Nix and conda
    "CPATH=", "C_INCLUDE_PATH=", "CPLUS_INCLUDE_PATH=", "COMPILER_PATH=", "GCC_EXEC_PREFIX=",
    "GCC_COMPARE_DEBUG=", "GCC_COLORS=", "GCC_URLS=", "GCC_EXTRA_DIAGNOSTIC_OUTPUT=",
    "DEPENDENCIES_OUTPUT=", "SUNPRO_DEPENDENCIES=", "SOURCE_DATE_EPOCH=", "CCC_OVERRIDE_OPTIONS=",
    "CLANG_CONFIG_FILE_", "CLANG_NO_DEFAULT_CONFIG=", "NIX_CFLAGS_", "NIX_HARDENING_",
    "CONDA_BUILD_SYSROOT=", "BASH_ENV="};

}  // namespace

std::vector<std::string> EnvironmentOfRun(const ToolCall& call) {
  std::vector<std::string> environment;
  for (const std::string& variable : call.environment) {
    if (absl::string_view value = variable; absl::ConsumePrefix(&value, "LD_PRELOAD=")) {
      std::vector<absl::string_view> libraries =
          absl::StrSplit(value, absl::ByAnyChar(": "), absl::SkipEmpty());
      std::erase_if(libraries, [](auto path) { return absl::EndsWith(path, dropin::kShimFile); });
      if (!libraries.empty()) environment.push_back("LD_PRELOAD=" + absl::StrJoin(libraries, ":"));
    } else if (!absl::StartsWith(variable, "TMPDIR=") &&
               !absl::StartsWith(variable, "NVCC_PREPEND_FLAGS=") &&
               !absl::StartsWith(variable, "NVCC_APPEND_FLAGS=")) {
      environment.push_back(variable);
    }
  }
  return environment;
}

std::map<std::string, std::string> VariablesInKey(const ToolCall& call) {
  std::map<std::string, std::string> variables;
  for (const std::string& variable : EnvironmentOfRun(call)) {
    const auto is_it = [&](absl::string_view start) { return absl::StartsWith(variable, start); };
    if (std::ranges::any_of(kReadByBoth, is_it) ||
        (call.tool == "nvcc" && std::ranges::any_of(kReadByNvcc, is_it))) {
      const size_t sign = variable.find('=');
      variables.try_emplace(variable.substr(0, sign), variable.substr(sign + 1));
    }
  }
  std::erase_if(variables, [](const auto& entry) {
    return entry.second.empty() && HoldsIncludeFolders(entry.first);
  });
  return variables;
}

bool HoldsIncludeFolders(absl::string_view variable) {
  return variable == "CPATH" || variable == "C_INCLUDE_PATH" || variable == "CPLUS_INCLUDE_PATH";
}

}  // namespace cubind::programs
