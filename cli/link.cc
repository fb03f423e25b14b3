#include "base/plain/fragment_kind.h"
#include "cli/build_command.h"

namespace cubind::cli {

int Link(const Arguments& arguments) {
  CommandLine line("link", "Link fragments with nvJitLink, or take the result from the cache.");
  std::vector<std::string> paths;
  std::vector<std::string> compile_options;
  bool no_lto = false;
  LinkSpec link;
  line.Add("INPUT", "", paths,
           "CUDA source, LTO-IR, PTX, a relocatable cubin, a fatbin, a host object or a static "
           "library");
  BuildCommand command(line, "cubin|ptx");
  line.Add("--compile-option", "OPTION", compile_options,
           "An NVRTC option for the sources; may be repeated");
  line.AddSwitch("--no-lto", no_lto, "Link without optimising across fragments");
  line.AddRest(link.options,
               "nvJitLink's own options follow --. Without -o, it writes linked.cubin.\n"
               "  cubind link kernel.fatbin op.cu --arch sm_90 -o fused.cubin -- -maxrregcount=64");
  if (const std::optional<int> code = line.Parse(arguments)) return *code;

  link.lto = no_lto ? v1::LTO_OFF : v1::LTO_UNSPECIFIED;
  const absl::StatusOr<std::vector<Blob>> contents = command.ReadInputs(paths);
  if (!contents.ok()) return Fail(contents.status());
  for (size_t i = 0; i < paths.size(); ++i) {
    const std::string& path = paths[i];
    const Blob& content = (*contents)[i];
    if (IsSourceFragment(path, content.data())) {
      link.fragments.push_back({path, command.MakeSource(path, content, compile_options)});
    } else {
      link.fragments.push_back({path, content});
    }
  }
  const std::vector<std::string> options = link.options;
  return command.Run({.work = std::move(link)}, options, "linked");
}

}  // namespace cubind::cli
