#include <algorithm>
#include <iostream>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/os/cache_folder.h"
#include "base/plain/environment.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/command_line.h"
#include "cli/driver.h"
#include "client/guest/library/driver/driver_api.h"
#include "client/service/connection.h"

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
  Say("", absl::StrCat(
              info.nvrtc_identity().empty() ? "no NVRTC" : "NVRTC " + info.nvrtc_release(), ", ",
              info.nvjitlink_identity().empty() ? "no nvJitLink"
                                                : "nvJitLink " + info.nvjitlink_release()));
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

// What would stop this machine's programs, though the server itself works.
std::vector<std::string> ProblemsOf(const v1::Description& server) {
  std::vector<std::string> problems(server.problems().begin(), server.problems().end());
  for (const v1::ToolchainInfo& info : server.toolchains()) {
    if (!info.nvjitlink_release().empty() && CudaRelease::Parse(info.nvjitlink_release()).version <
                                                 CudaRelease::Parse(info.nvrtc_release()).version) {
      problems.push_back(absl::StrCat("nvJitLink ", info.nvjitlink_release(), " in ", info.folder(),
                                      " is too old to link what its NVRTC ", info.nvrtc_release(),
                                      " compiles; install the two of one release"));
    }
  }
  // Also of a driver that is too old to be used.
  const int driver = DriverApi::Get().version;
  const auto loads = [&](const v1::ToolchainInfo& info) {
    return CudaRelease::Parse(info.version()).version / 1000 <= driver / 1000;
  };
  if (driver > 0 && !server.toolchains().empty() &&
      std::ranges::none_of(server.toolchains(), loads)) {
    problems.push_back(absl::StrCat(
        "the driver, for CUDA ", CudaVersionText(driver), ", loads no toolchain's code; upgrade it",
        driver < 12000 ? "" : absl::StrCat(", or install CUDA ", driver / 1000)));
  }
  return problems;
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
  if (connection.uses_own_daemon()) {
    const std::string detour = CacheFolders::OfThisUser().value_or(CacheFolders()).detour;
    if (!detour.empty()) Say("", detour);
  } else if (!(Environment("CUBIND_PACKS") + Environment("CUBIND_SHARED_CACHE")).empty()) {
    Say("", "a server goes by its own flags, not by your CUBIND_PACKS and CUBIND_SHARED_CACHE");
  }
  for (const std::string& layer : server->layers()) Say("", "then the " + layer);
  for (const v1::ToolchainInfo& toolchain : server->toolchains()) DescribeToolchain(toolchain);
  const std::vector<std::string> problems = ProblemsOf(*server);
  for (const std::string& problem : problems) Say("Problem", problem);
  return problems.empty() ? kDone : kServiceFault;
}

}  // namespace cubind::cli
