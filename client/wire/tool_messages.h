#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/wire/file_access.h"
#include "client/wire/message.h"

// A call of a tool that is a program. The runner, which takes its place, sends a ToolCall, and gets
// a ToolOrder unless it is to become the real tool. After an order to run that, it sends a
// ToolReport, and may get kRepeat.
namespace cubind {

struct ToolCall {
  static constexpr MessageKind kKind = MessageKind::kToolCall;
  std::string tool;     // As its file under agent/tools names it.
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

  // Whether it can be run, as far as the umask allows.
  enum class Mode : uint32_t {
    kPlain,
    kCreatedExecutable,
    kMadeExecutable,  // Afterwards, as by GNU's linker, and so also if it was there before.
    kLast = kMadeExecutable,
  };

  std::string path;
  Manner manner = Manner::kInPlace;
  Mode mode = Mode::kPlain;
  std::string content;
};

struct ToolOutputs {
  // The dependency file, if one is wanted, and then the code.
  std::vector<OutputFile> files;
  std::string out;
  std::string err;
};

struct ToolOrder {
  static constexpr MessageKind kKind = MessageKind::kToolOrder;
  enum class Kind : uint32_t {
    kServe,   // Hand out `outputs`.
    kWatch,   // Run the caller's command, which should write the paths of `outputs`, and report.
    kRepeat,  // The same, but show the caller no message.
    kLast = kRepeat,
  };

  Kind kind = Kind::kServe;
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
  static constexpr MessageKind kKind = MessageKind::kToolReport;
  // Why nothing may be stored, or "".
  std::string obstacle;
  ToolOutputs outputs;
  std::vector<FileAccess> accesses;
  std::vector<ToolStep> steps;
  std::vector<Intermediate> intermediates;
  double seconds = 0;
  // The most memory that one step held, in bytes.
  uint64_t peak_memory = 0;
  // As waitpid gives it. There is none if `steps` is empty: the tool could not be watched.
  int32_t status = 0;
  bool has_left_processes = false;
};

}  // namespace cubind
