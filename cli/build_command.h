#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/command_line.h"
#include "client/service/files/build_spec.h"
#include "client/service/host_first_builder.h"

namespace cubind::cli {

// What `compile` and `link` share: their common flags, their inputs, and their output.
class BuildCommand {
 public:
  // `formats` is what --emit takes, such as "cubin|ptx".
  BuildCommand(CommandLine& line, std::string formats);

  // "-" is standard input.
  // Inputs past the server's limits are refused before any is read.
  absl::StatusOr<std::vector<Blob>> ReadInputs(const std::vector<std::string>& paths);
  // Its options are those of -I and -D, then `options`.
  SourceSpec MakeSource(const std::string& path, Blob text,
                        const std::vector<std::string>& options) const;

  // Builds, writes the files and reports. `options` are those after "--", which may name the
  // target. Without -o, the output is named after `stem`. Returns the exit code.
  int Run(BuildSpec spec, const std::vector<std::string>& options, const std::string& stem);

 private:
  HostFirstBuilder& builder();
  absl::Status ChooseTargets(const std::vector<std::string>& options, BuildSpec& spec) const;
  absl::StatusOr<v1::Format> ChooseFormat() const;
  absl::Status CheckOutputFlag(size_t targets) const;
  absl::StatusOr<std::vector<std::string>> Write(const std::vector<v1::Result>& results,
                                                 const std::string& stem) const;

  CommandLine& line_;
  const std::string formats_;
  std::vector<std::string> arch_;
  std::string emit_;
  std::vector<std::string> include_folders_;
  std::vector<std::string> defines_;
  std::string output_;
  bool json_ = false;
  std::vector<std::string> inputs_;
  std::optional<HostFirstBuilder> builder_;
};

}  // namespace cubind::cli
