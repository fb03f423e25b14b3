#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/command_line.h"
#include "client/connection.h"
#include "client/library/driver.h"

namespace cubind::cli {
namespace {

void Say(absl::string_view topic, absl::string_view text) {
  std::cout << absl::StrFormat("%-11s%s\n", topic, Printable(text));
}

void DescribeGpu() {
  const absl::StatusOr<Arch> arch = CurrentDeviceArch();
  if (!arch.ok()) {
    Say("GPU", absl::StrCat("none, and compiling needs none (", arch.status().message(), ")"));
    return;
  }
  Say("GPU", absl::StrCat(arch->Name(), ", with a driver for CUDA ",
                          CudaVersionText(DriverVersion().value_or(0))));
}

void DescribeToolchain(const v1::ToolchainInfo& info) {
  Say("Toolchain", absl::StrCat("CUDA ", info.version(), " (", info.id(), ") in ", info.folder()));
  Say("", absl::StrCat(info.nvrtc_identity().empty() ? "no NVRTC" : "NVRTC", ", ",
                       info.nvjitlink_identity().empty() ? "no nvJitLink" : "nvJitLink"));
  if (!info.architectures().empty()) {
    Say("", "targets: sm_" + absl::StrJoin(info.architectures(), " sm_"));
  }
  Say("",
      "headers: " +
          (info.include_folders().empty() ? "none" : absl::StrJoin(info.include_folders(), ", ")));
  const auto state = [](bool is_on) { return is_on ? "on" : "off, as this kernel lacks it"; };
  Say("", absl::StrCat("sandbox: seccomp ", state(info.seccomp()), "; Landlock ",
                       state(info.landlock())));
}

}  // namespace

int Doctor(const Arguments& arguments) {
  CommandLine line("doctor",
                   "Check the server, its toolchains, its sandbox and this machine's GPU.");
  if (const std::optional<int> code = line.Parse(arguments)) return *code;

  Say("Client", absl::StrCat("cubind ", Version()));
  DescribeGpu();
  Connection connection(line.settings());
  const absl::StatusOr<v1::Description> server = connection.Describe();
  if (!server.ok()) return Fail(server.status());
  Say("Server",
      absl::StrCat(connection.uses_own_daemon() ? "your own daemon" : line.settings().server,
                   ": cubind ", server->version(), ", process ", server->process_id(), ", ",
                   server->workers(), " workers"));
  if (server->version() != Version() && connection.uses_own_daemon()) {
    Say("", "it is another version than this client; after `cubind stop`, this one starts");
  }
  Say("Cache", server->cache_folder());
  for (const v1::ToolchainInfo& toolchain : server->toolchains()) DescribeToolchain(toolchain);
  for (const std::string& problem : server->problems()) Say("Problem", problem);
  return server->problems().empty() ? kDone : kServiceFault;
}

}  // namespace cubind::cli
