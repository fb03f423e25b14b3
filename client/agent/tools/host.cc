// gcc, g++ and clang. guest/shim/host_calls.h says which of their calls come here.

#include <algorithm>

#include "base/os/file.h"
#include "base/status.h"
#include "client/agent/programs/tool.h"

namespace cubind::agent::host {

using enum ToolOption::Role;

constexpr ToolOption kOptions[] = {
    {"compile", "c", false, kPhase},
    {"assemble", "S", false, kPhase},
    {"shared", "shared", false, kLink},
    {"preprocess", "E", false, kPreprocess},
    {"dependencies", "M", false, kPreprocess},
    {"user-dependencies", "MM", false, kPreprocess},
    {"write-dependencies", "MD", false, kDependencies},
    {"write-user-dependencies", "MMD", false, kDependencies},
    {"MP", "MP", false, kDependencyDetail},
    {"MT", "MT", true, kDependencyDetail},
    {"MQ", "MQ", true, kDependencyDetail},
    {"MF", "MF", true, kDependencyFile},
    {"output", "o", true, kOutput},
    {"include-pch", "include-pch", true, kPlain},
    {"include", "include", true, kPreInclude},
    {"include-directory", "I", true, kIncludeFolder},
    {"iquote", "iquote", true, kIncludeFolder},
    {"isystem", "isystem", true, kSystemFolder},
    {"idirafter", "idirafter", true, kSystemFolder},
    {"verbose", "v", false, kUnserved},
    {"save-temps", "save-temps", false, kUnserved},
    {"time", "time", false, kUnserved},
    {"time-report", "ftime-report", false, kUnserved},
    {"dry-run", "###", false, kQuery},
    {"syntax-only", "fsyntax-only", false, kQuery},
    {"help", "-help", false, kQuery},
    {"version", "-version", false, kQuery},
};

constexpr absl::string_view kSwitches = "fPIC fpic pthread g";
constexpr absl::string_view kSettings =
    "define-macro/D undefine-macro/U library/l library-directory/L language/x imacros isysroot "
    "Xlinker Xassembler Xpreprocessor Xclang mllvm script/T";

absl::StatusOr<CallFiles> FilesOf(CallWords words) {
  auto& [inputs, phases, names, links, wants_dependencies] = words;
  const bool is_link = phases.empty();
  if (is_link ? links.empty() : std::ranges::count(phases, "assemble") > 0) {
    return WithCause(absl::UnimplementedError("neither an object nor a library"), kNoWork);
  }
  if (inputs.empty() || (inputs.size() > 1 && !is_link)) {
    return absl::UnimplementedError("no single input");
  }
  CallFiles files{inputs.front(), names[kOutput], "", "", /*is_object=*/true, is_link};
  if (files.output.empty()) {
    if (is_link && wants_dependencies) return absl::UnimplementedError("an unusual link");
    files.output = is_link ? "a.out" : WithSuffix(FileNameOf(files.input), ".o");
  }
  if (wants_dependencies) {
    files.dependency_file =
        names.try_emplace(kDependencyFile, WithSuffix(files.output, ".d")).first->second;
  } else if (names.contains(kDependencyFile)) {
    return absl::UnimplementedError("-MF without -MD");
  }
  return files;
}

Tool Describe() {
  return {.options = OptionTable(kOptions, kSwitches, kSettings),
          .files_of = FilesOf,
          .is_driver = true,
          .reads_as_gcc = true};
}

CUBIND_TOOL(host, "GCC_EXEC_PREFIX=")
CUBIND_TOOL(host, "CCC_OVERRIDE_OPTIONS", "Valid tools include '-cc1'")

}  // namespace cubind::agent::host
