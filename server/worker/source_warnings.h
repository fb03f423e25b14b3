#pragma once

#include <string>

#include "absl/strings/string_view.h"

// What NVRTC passes over in silence. Each function returns a line for the log, or "".

namespace cubind::worker {

// NVRTC does not end a line at a lone CR, so a comment or directive there swallows what follows.
std::string WarnOfSwallowedLines(absl::string_view name, absl::string_view text);

// `ptx` is what the source compiled to. For LTO-IR, which cannot be read, it is empty.
std::string WarnOfNoCode(absl::string_view name, absl::string_view text, absl::string_view ptx);

}  // namespace cubind::worker
