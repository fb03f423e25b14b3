#pragma once

#include "absl/strings/string_view.h"

namespace cubind {

// Whether the log of a failed compile blames the code and nothing else. NVRTC has one status for
// that, for running out of memory and for its own faults.
bool BlamesTheCode(absl::string_view log);

}  // namespace cubind
