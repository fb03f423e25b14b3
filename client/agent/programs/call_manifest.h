#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/agent/programs/call_view.h"
#include "client/agent/programs/held_paths.h"
#include "client/agent/programs/tool_command.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind::agent {

// What is known of one observed run of a tool.
struct ObservedRun {
  const Tool& tool;
  const ToolCall& call;
  const ToolCommand& command;
  const CallFolders& folders;
  const ToolReport& report;
  // The options and variables that are in the key as they stand.
  const std::vector<std::string>& words;
  // Paths that the result depends on, though the kernel may not show it so.
  const std::vector<std::string>& other_paths;
  // Its messages and dependency file, without the paths that a hit can put right.
  std::string messages;
};

struct RunManifest {
  std::vector<v1::Observation> files;
  // `files` has these too.
  HeldPaths held;
};

// Says what the run depended on, in paths that `view` of any other caller can check. Fails with
// the reason if the result must not be stored.
absl::StatusOr<RunManifest> ManifestOfRun(const ObservedRun& run, CallView& view);

}  // namespace cubind::agent
