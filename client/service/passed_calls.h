#pragma once

#include <vector>

#include "absl/strings/string_view.h"
#include "cubind/v1/cubind.pb.h"

// The latest calls that were passed through, for `explain`. They are kept in a file of the user's
// cache folder, since the reason may be that no server could be reached.

namespace cubind {

// A process keeps only so many, and each only once. Thread-safe.
void RecordPassedCall(absl::string_view name, absl::string_view reason);

// Newest first. They have no target.
std::vector<v1::Miss> LatestPassedCalls();

void ForgetPassedCalls();

}  // namespace cubind
