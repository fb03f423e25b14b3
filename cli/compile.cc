#include "base/os/file.h"
#include "cli/build_command.h"

namespace cubind::cli {

int Compile(const Arguments& arguments) {
  CommandLine line("compile",
                   "Compile a CUDA source with NVRTC, or take the result from the cache.");
  std::string path;
  std::vector<std::string> name_expressions;
  std::vector<std::string> options;
  line.Add("FILE", "", path, "The source, or - for standard input");
  BuildCommand command(line, "cubin|ptx|ltoir");
  line.Add("--name-expr", "EXPR", name_expressions,
           "Instantiate a template, such as 'k<float>', and report its name; may be repeated");
  line.AddRest(
      options,
      "NVRTC's own options follow --. Without -o, FILE's name is used, in this folder.\n"
      "  cubind compile saxpy.cu --arch sm_80,sm_90 -o 'saxpy.{arch}.cubin' -- -std=c++20");
  if (const std::optional<int> code = line.Parse(arguments)) return *code;

  const absl::StatusOr<std::vector<Blob>> text = command.ReadInputs({path});
  if (!text.ok()) return Fail(text.status());
  SourceSpec source = command.MakeSource(path, text->front(), options);
  source.name_expressions = name_expressions;
  const std::string file_name(FileNameOf(source.name));
  return command.Run({.work = std::move(source)}, options,
                     file_name.substr(0, file_name.rfind('.')));
}

}  // namespace cubind::cli
