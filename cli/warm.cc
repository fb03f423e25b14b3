#include <iostream>
#include <map>

#include "absl/strings/str_cat.h"
#include "base/os/file.h"
#include "base/text.h"
#include "cli/command_line.h"
#include "cli/progress.h"
#include "cli/targets.h"
#include "client/service/connection.h"

namespace cubind::cli {

int Warm(const Arguments& arguments) {
  CommandLine line("warm",
                   "Build the cache's recipes again, most used first: for another GPU or toolkit, "
                   "or after an upgrade. "
                   "It needs no GPU, and yields to other requests.");
  std::vector<std::string> arch;
  line.Add(
      "--arch", "LIST", arch,
      "Targets, such as sm_100, or native for this machine's GPU (default: each recipe's own)");
  line.Add("--toolchain", "DIR", line.settings().toolchain,
           "The toolkit to build with (default: each recipe's own)");
  if (const std::optional<int> code = line.Parse(arguments)) return *code;

  v1::ToolchainChoice ignored;
  const absl::StatusOr<std::vector<Arch>> targets =
      arch.empty() ? std::vector<Arch>() : ParseTargets(arch, ignored);
  if (!targets.ok()) return Fail(targets.status());
  v1::WarmRequest request;
  for (const Arch& target : *targets) request.add_targets(target.Name());
  if (const std::string& pin = line.settings().toolchain; !pin.empty()) {
    request.mutable_toolchain()->set_pin(RealPath(pin).value_or(pin));
  }

  int built = 0;
  int present = 0;
  int skipped = 0;
  std::map<std::string, int> toolchain_changes;
  const auto report = [&](const v1::WarmProgress& step) {
    ShowStatusLine("");
    if (step.origin() == v1::ORIGIN_UNSPECIFIED) {
      ++skipped;
      std::cerr << Printable(absl::StrCat("not carried over: ", step.name(), " for ", step.target(),
                                          ": ", step.problem()))
                << "\n";
    } else {
      ++(step.origin() == v1::ORIGIN_COMPILED ? built : present);
      if (!step.toolchain_change().empty()) ++toolchain_changes[step.toolchain_change()];
    }
    ShowStatusLine(absl::StrCat("[", step.done(), "/", step.total(), "] ", step.name()));
  };
  const absl::Status status = Connection(line.settings()).Warm(request, report);
  ShowStatusLine("");
  for (const auto& [change, count] : toolchain_changes) {
    std::cerr << "another toolchain for " << count << ": " << Printable(change) << "\n";
  }
  if (!status.ok()) return Fail(status);
  std::cout << built << " built, " << present << " already there, " << skipped
            << " not carried over\n";
  return kDone;
}

}  // namespace cubind::cli
