// The assembler of CUDA Tile IR, which cuTile runs.

#include "client/agent/programs/tool.h"

namespace cubind::agent::tileiras {

using enum ToolOption::Role;

constexpr ToolOption kOptions[] = {
    {"gpu-name", "gpu-name", true, kTarget},
    {"arch", "arch", true, kTarget},
    {"output-file", "o", true, kOutput},
    {"remarks-output-file", "remarks-output-file", true, kDependencyFile},
    {"help", "h", false, kQuery},
    {"help-hidden", "help-hidden", false, kQuery},
    {"help-list", "help-list", false, kQuery},
    {"list-versions", "list-versions", false, kQuery},
    {"version", "version", false, kQuery},
};

constexpr absl::string_view kSwitches = "device-debug/g lineinfo";
constexpr absl::string_view kSettings =
    "opt-level/O l apply-controls host-arch host-os preview sanitize remark-format remarks";

absl::StatusOr<CallFiles> FilesOf(CallWords words) {
  if (words.inputs.size() != 1) return absl::UnimplementedError("no single input");
  if (!words.names.contains(kOutput)) return absl::UnimplementedError("tileiras without -o");
  return CallFiles{words.inputs.front(), words.names[kOutput], words.names[kDependencyFile]};
}

Tool Describe() {
  return {.options = OptionTable(kOptions, kSwitches, kSettings),
          .files_of = FilesOf,
          .finds_toolkit = true};
}

CUBIND_TOOL(tileiras, "Cuda compilation tools, release ", "Cuda Tile IR optimizing assembler")

}  // namespace cubind::agent::tileiras
