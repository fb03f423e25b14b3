#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

// The refusals of a toolchain that others act on. In the server each is known by a payload.

namespace cubind {

// FAILED_PRECONDITION: the server lacks the toolchain that is needed.
absl::Status NoToolchainFitsError(absl::string_view why);
bool IsNoToolchainFits(const absl::Status& status);

// NOT_FOUND: the daemon needs a copy of the client's library; see base/cuda/handed_library.h.
absl::Status LibraryUnseenError(absl::string_view path);
bool IsLibraryUnseen(const absl::Status& status);

// The same message and payloads, as FAILED_PRECONDITION.
absl::Status AsFailedPrecondition(const absl::Status& status);

}  // namespace cubind
