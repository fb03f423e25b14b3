#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/manifest/manifest.h"
#include "client/wire/deposit_messages.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind::agent {

// What a framework's process has at the paths of a manifest, for work that it watches by itself.
// Such a path is absolute, or "/@LABEL/" and the rest of one in a folder, or that of a variable.
struct FrameworkView {
  FileState Look(const std::string& path, bool read) const;
  // Fails unless all is still as the work saw it.
  absl::StatusOr<std::vector<v1::Observation>> ManifestOf(const Sightings& seen) const;

  // By label. Without any, the process watches nothing, and nothing is looked at for it.
  std::map<std::string, std::string> folders;
  // Those that are set, with their values.
  std::map<std::string, std::string> variables;

 private:
  std::optional<std::string> Spell(const std::string& path) const;
};

}  // namespace cubind::agent
