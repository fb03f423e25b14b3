#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace cubind {

// Finds one of cubind's own files, such as "libexec/cubind/cubind-worker", in the build folder,
// installation or bundle that this code was loaded from; failing that, beside a `cubind` on PATH.
absl::StatusOr<std::string> FindInstalledFile(absl::string_view relative_path);

}  // namespace cubind
