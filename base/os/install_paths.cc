#include "base/os/install_paths.h"

#include "base/plain/installation.h"

namespace cubind {

absl::StatusOr<std::string> FindInstalledFile(absl::string_view relative_path) {
  const std::string wanted(relative_path);
  if (std::optional<std::string> path = LookForInstalledFile(wanted)) return *std::move(path);
  return absl::UnavailableError(NotInstalled(wanted));
}

}  // namespace cubind
