// The readers of a call of nvcc or ptxas: its options, its dependency file and what it made.

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_split.h"
#include "client/agent/compare/same_output.h"
#include "client/agent/programs/call_folders.h"
#include "client/agent/programs/mentions.h"
#include "client/agent/programs/products.h"
#include "client/agent/programs/tool_command.h"
#include "client/agent/programs/tool_environment.h"

namespace cubind::agent {
namespace {

void Require(bool holds) {
  if (!holds) std::abort();
}

// Holds the input as an options file, which is read from a disk.
struct OptionsFile {
  ~OptionsFile() { unlink(path.c_str()); }

  const std::string path =
      std::filesystem::temp_directory_path() / ("cubind-fuzz-" + std::to_string(getpid()));
};

void CheckOptions(const ToolCall& call) {
  if (const auto command = ToolCommand::Parse(*FindTool(call.tool), call); command.ok()) {
    Require(!command->output.empty());
  }
}

void Check(const std::string& text) {
  const std::vector<std::string> lines = absl::StrSplit(text, '\n');
  ToolCall call{.working_directory = "/none",
                .arguments = {"tool"},
                .environment = {"NVCC_APPEND_FLAGS=" + lines.back()}};
  call.arguments.insert(call.arguments.end(), lines.begin(), lines.end() - 1);
  static const OptionsFile file;
  Require(static_cast<bool>(std::ofstream(file.path) << text << std::flush));
  for (const char* tool : {"ptxas", "nvcc"}) {
    call.tool = tool;
    CheckOptions(call);
    CheckOptions({.tool = tool,
                  .working_directory = "/none",
                  .arguments = {"tool", "--options-file", file.path}});
  }

  // A caller gets its own dependency file and messages back as they were.
  CallFolders folders(call, "/none/a b/k.cu", "k.o");
  folders.Add("source", "/none/a b/", CallFolders::Use::kHeaders);
  folders.Add("include0", "include", CallFolders::Use::kHeaders);
  const std::vector<std::string> paths = {"/none/a b/k.cu", "/none/a b/v.h", "include/w.h"};
  for (const char* space : {"\\ ", " "}) {
    Require(folders.InCallerTerms(folders.InVirtualTerms(text, paths, space), space) == text);
  }
  FolderMentions(folders).AddText(paths.front(), text);

  ToolReport report{.outputs = {.files = {{.content = text}}},
                    .steps = {{.program = "/bin/sh", .arguments = {"sh", "-c", text}}},
                    .intermediates = {{"k.module_id", lines.front()}, {"k.ii", text}}};
  VariablesRead::Of(*FindTool(call.tool), report.steps);
  Products::Of(report, /*is_object=*/true);
  const std::string longer = text + '\0';
  SameOutput({text}, {longer});
}

}  // namespace
}  // namespace cubind::agent

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  cubind::agent::Check({reinterpret_cast<const char*>(data), size});
  return 0;
}
