#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cubind {

// Looks for one of cubind's own files, such as "libexec/cubind/cubind-worker", in the build folder,
// installation or bundle that this code was loaded from; failing that, beside a `cubind` on PATH.
std::optional<std::string> LookForInstalledFile(std::string_view relative_path);

// What to say when it is not there.
std::string NotInstalled(std::string_view relative_path);

}  // namespace cubind
