// The readers of a call of nvcc or ptxas: its options, its dependency file and what it made.

#include <cstdlib>

#include "absl/strings/str_split.h"
#include "client/programs/call_folders.h"
#include "client/programs/mentions.h"
#include "client/programs/products.h"
#include "client/programs/same_output.h"
#include "client/programs/tool_command.h"
#include "client/programs/tool_environment.h"

namespace cubind::programs {
namespace {

void Require(bool holds) {
  if (!holds) std::abort();
}

void Check(const std::string& text) {
  const std::vector<std::string> lines = absl::StrSplit(text, '\n');
  ToolCall call{.tool = text.size() % 2 == 0 ? "nvcc" : "ptxas",
                .working_directory = "/none",
                .arguments = {"nvcc"},
                .environment = {"NVCC_APPEND_FLAGS=" + lines.back()}};
  call.arguments.insert(call.arguments.end(), lines.begin(), lines.end() - 1);
  if (const auto command = ToolCommand::Parse(call); command.ok()) {
    Require(!command->output.empty());
  }

  // A caller gets its own dependency file and messages back as they were.
  CallFolders folders(call, "/none/a b/k.cu", "k.o");
  folders.Add("source", "/none/a b/", CallFolders::Use::kHeaders);
  folders.Add("include0", "include", CallFolders::Use::kHeaders);
  const std::vector<std::string> paths = {"/none/a b/k.cu", "/none/a b/v.h", "include/w.h"};
  for (const char* space : {"\\ ", " "}) {
    Require(folders.InCallerTerms(folders.InVirtualTerms(text, paths, space), space) == text);
  }
  Mentions(folders).AddText(paths.front(), text);

  ToolReport report{.outputs = {.files = {{.content = text}}},
                    .steps = {{.program = "/bin/sh", .arguments = {"sh", "-c", text}}},
                    .intermediates = {{"k.module_id", lines.front()}, {"k.ii", text}}};
  VariablesRead::Of(report.steps);
  Products::Of(report, /*is_object=*/true);
  const std::string longer = text + '\0';
  SameOutput({text}, {longer});
  DecodeToolReport(text);
}

}  // namespace
}  // namespace cubind::programs

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  cubind::programs::Check({reinterpret_cast<const char*>(data), size});
  return 0;
}
