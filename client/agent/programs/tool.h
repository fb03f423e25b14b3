#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace cubind::agent {

// An option of a tool, and what it means for a cache.
struct ToolOption {
  enum class Role : uint8_t {
    kPlain,
    kPhase,  // Chooses what the output is.
    kOutput,
    kOutputFolder,
    kDependencies,
    kDependencyDetail,  // Changes only what the dependency file says.
    kDependencyFile,
    kDependencyTarget,
    kOptionsFile,
    kTarget,
    kThreads,
    kIncludeFolder,
    kSystemFolder,
    kPreInclude,
    kHostCompiler,
    kQuery,  // Prints something, and compiles nothing.
    kPreprocess,
    kLink,      // Chooses what is linked.
    kInput,     // No option, but the place of an input among them.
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

// The options that have a role, and then the plain ones: switches, and settings that take a value.
// Each of those is written "name/short-name", or "name" if the two are the same.
std::vector<ToolOption> OptionTable(absl::Span<const ToolOption> with_roles,
                                    absl::string_view switches, absl::string_view settings);

// What the words of a call say of its files.
struct CallWords {
  std::vector<std::string> inputs;
  // The long names of the options that chose one.
  std::vector<std::string> phases;
  // The values of the options from kOutput to kDependencyTarget.
  std::map<ToolOption::Role, std::string> names;
  // The long names of the options that chose a kind of link.
  std::vector<std::string> links;
  bool wants_dependencies = false;
};

// The files of a call that compiles one source into one file, or that links.
struct CallFiles {
  // The first, if there are several.
  std::string input;
  std::string output;
  // A second output, which is text: the dependency file, or a report. Empty if none is wanted.
  std::string dependency_file;
  // What a dependency file of nvcc's starts with.
  std::string dependency_target;
  // Whether the output has host code.
  bool is_object = false;
  bool is_link = false;
  // Whether the caller removes the folders that it drew at random before it uses the output. An
  // adapter says so with a file of this name beside the output.
  bool has_passing_folders = false;
  static constexpr char kPassingMark[] = ".cubind-passing";
};

// A program that is served. All else about it is learnt by watching it run.
struct Tool {
  // Reads a word that starts with '-'. Returns nothing for an option that is not in `options`.
  std::optional<OptionWord> ReadOption(absl::string_view word) const;

  std::vector<ToolOption> options;
  // Fails with the reason if the real tool must take the call.
  absl::StatusOr<CallFiles> (*files_of)(CallWords words) = nullptr;
  // The variables whose words it reads before and after its arguments.
  const char* words_before = "";
  const char* words_after = "";
  // Whether it runs a C preprocessor and compilers, which it finds from the name that it was called
  // by, and takes a source's language from its suffix.
  bool is_driver = false;
  // Whether it is no driver, but finds programs and libraries from its own real path.
  bool finds_toolkit = false;
  // The variable that names its host compiler, and the header that it includes unasked.
  const char* host_compiler_variable = "";
  const char* implied_header = "";
  // Whether it takes its words as gcc does: a value follows its option with no sign between, a
  // comma is no separator, @FILE holds words, and its own name and the place of an input count.
  bool reads_as_gcc = false;
};

// A tool is one file under agent/tools, which defines `Tool Describe()` in a namespace of its name,
// and has this on a line, once or more. A program is that tool if its first constants hold each of
// the texts. The build copies the line into known_tools.inc, where it is called KNOWN_TOOL.
#define CUBIND_TOOL(name, ...)

// Null if no tool has that name.
const Tool* FindTool(const std::string& wanted);

// The causes of a refusal for a call that is no work at all, as with --version, and for one that
// no cache could be warm for, such as preprocessing.
inline constexpr char kNoWork[] = "no-work";
inline constexpr char kNoMiss[] = "no-miss";

// Whether the name ends as those of C, C++, CUDA and PTX sources do.
bool IsSourceName(absl::string_view path);
// The same, or as that of an object.
bool IsInputName(absl::string_view path);

// The path with another ending in place of its last.
std::string WithSuffix(absl::string_view path, absl::string_view suffix);

}  // namespace cubind::agent
