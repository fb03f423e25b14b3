#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/programs/file_access.h"

// What the runner, which takes the place of nvcc or ptxas, and the run's helper say to each other.
// The runner sends a ToolCall and gets a ToolOrder. If that is to run the tool, it then sends a
// ToolReport and gets kDone, or kRepeat. Any number of kWait may come before an order.
namespace cubind::programs {

struct ToolCall {
  std::string tool;     // "nvcc" or "ptxas".
  std::string program;  // Its real path.
  std::string file_system;
  std::string working_directory;
  std::vector<std::string> arguments;  // The program's name first.
  std::vector<std::string> environment;
  // The width of standard error, or -1 if that is no terminal.
  int32_t terminal_width = -1;
};

struct OutputFile {
  // What the tool does with a file or link that stands at the output's path.
  enum class Manner : uint32_t {
    kInPlace,
    kRemoveUnlessEmpty,  // As GNU's assembler.
    kRemove,
  };

  std::string path;
  Manner manner = Manner::kInPlace;
  std::string content;
};

struct ToolOutputs {
  // The dependency file, if one is wanted, and then the code.
  std::vector<OutputFile> files;
  std::string out;
  std::string err;
};

struct ToolOrder {
  enum class Kind : uint32_t {
    kPass,    // Become the real tool.
    kWait,    // `outputs.err` has lines for the user, if any.
    kServe,   // Hand out `outputs`.
    kWatch,   // Run the caller's command, which should write the paths of `outputs`, and report.
    kRepeat,  // The same, but show the caller no message.
    kDone,
    kLast = kDone,
  };

  Kind kind = Kind::kPass;
  ToolOutputs outputs;
  // The caller's, with the library that watches variables in the shim's place.
  std::vector<std::string> environment;
};

// A program that the tool ran, or the tool itself.
struct ToolStep {
  // How it can come by its variables.
  enum class Reach : uint32_t { kUnknown, kGetenv, kWholeEnvironment };

  std::string program;
  std::vector<std::string> arguments;
  Reach reach = Reach::kUnknown;
  // The names that it gave to getenv.
  std::vector<std::string> variables;
};

// A file that one step made for another, and that the job then removed.
struct Intermediate {
  std::string name;
  std::string content;
};

struct ToolReport {
  // Why nothing may be stored, or "".
  std::string obstacle;
  ToolOutputs outputs;
  std::vector<FileAccess> accesses;
  std::vector<ToolStep> steps;
  std::vector<Intermediate> intermediates;
  double seconds = 0;
  // As waitpid gives it. There is none if `steps` is empty: the tool could not be watched.
  int32_t status = 0;
  uint32_t has_left_processes = 0;
};

std::string Encode(const ToolCall& call);
std::string Encode(const ToolOrder& order);
std::string Encode(const ToolReport& report);
std::optional<ToolCall> DecodeToolCall(std::string_view frame);
std::optional<ToolOrder> DecodeToolOrder(std::string_view frame);
std::optional<ToolReport> DecodeToolReport(std::string_view frame);

}  // namespace cubind::programs
