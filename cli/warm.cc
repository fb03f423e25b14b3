#include <iostream>

#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/command_line.h"
#include "cli/progress.h"
#include "cli/targets.h"
#include "client/connection.h"

namespace cubind::cli {

int Warm(const Arguments& arguments) {
  CommandLine line("warm",
                   "Build the cache's recipes again for another GPU or toolkit, most used first. "
                   "It needs no GPU, and yields to other requests.");
  std::vector<std::string> arch;
  line.Add("--arch", "LIST", arch, "Targets, such as sm_100 (default: native, this machine's GPU)");
  line.Add("--toolchain", "DIR", line.settings().toolchain,
           "The toolkit to build with (default: each recipe's own)");
  if (const std::optional<int> code = line.Parse(arguments)) return *code;

  if (arch.empty()) arch.emplace_back("native");
  v1::ToolchainChoice ignored;
  const absl::StatusOr<std::vector<Arch>> targets = ParseTargets(arch, ignored);
  if (!targets.ok()) return Fail(targets.status());
  v1::WarmRequest request;
  for (const Arch& target : *targets) request.add_targets(target.Name());
  if (const std::string& pin = line.settings().toolchain; !pin.empty()) {
    request.mutable_toolchain()->set_pin(RealPath(pin).value_or(pin));
  }

  int built = 0;
  int present = 0;
  int skipped = 0;
  const auto report = [&](const v1::WarmProgress& step) {
    ShowStatusLine("");
    if (step.origin() == v1::ORIGIN_UNSPECIFIED) {
      ++skipped;
      std::cerr << Printable(absl::StrCat("not carried over: ", step.name(), " for ", step.target(),
                                          ": ", step.problem()))
                << "\n";
    } else {
      ++(step.origin() == v1::ORIGIN_COMPILED ? built : present);
    }
    ShowStatusLine(absl::StrCat("[", step.done(), "/", step.total(), "] ", step.name()));
  };
  const absl::Status status = Connection(line.settings()).Warm(request, report);
  ShowStatusLine("");
  if (!status.ok()) return Fail(status);
  std::cout << built << " built, " << present << " already there, " << skipped
            << " not carried over\n";
  return kDone;
}

}  // namespace cubind::cli
