#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/programs/file_access.h"

// What the runner, which takes the place of nvcc or ptxas, and the run's helper say to each other.
// The runner sends a ToolCall and gets a ToolOrder. If that is to run the tool, it then sends a
// ToolReport and gets kDone, or one more kRun. Any number of kWait may come before an order.
namespace cubind::programs {

struct ToolCall {
  std::string tool;     // "nvcc" or "ptxas".
  std::string program;  // Its real path.
  std::string file_system;
  std::string working_directory;
  std::vector<std::string> arguments;  // The program's name first.
  std::vector<std::string> environment;
};

struct ToolOutputs {
  std::string code;
  std::string dependencies;
  std::string out;
  std::string err;
};

struct ToolOrder {
  enum class Kind : uint32_t {
    kPass,     // Become the real tool.
    kWait,     // `outputs.err` has lines for the user, if any.
    kServe,    // Hand out `outputs`.
    kObserve,  // Run the tool, and report what it touched.
    kRun,      // Run the tool, and report its outputs alone.
    kDone,
    kLast = kDone,
  };

  Kind kind = Kind::kPass;
  std::string output_path;
  std::string dependency_path;  // Empty if none is wanted.
  ToolOutputs outputs;
  // The runner adds where the outputs and temporary files go.
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
};

struct ToolReport {
  // Why nothing may be stored, or "".
  std::string obstacle;
  ToolOutputs outputs;
  std::vector<FileAccess> accesses;
  double seconds = 0;
};

std::string Encode(const ToolCall& call);
std::string Encode(const ToolOrder& order);
std::string Encode(const ToolReport& report);
std::optional<ToolCall> DecodeToolCall(std::string_view frame);
std::optional<ToolOrder> DecodeToolOrder(std::string_view frame);
std::optional<ToolReport> DecodeToolReport(std::string_view frame);

}  // namespace cubind::programs
