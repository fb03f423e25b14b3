#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace cubind {

// Says something that the user should know, though the call goes on. It goes to standard error,
// once in the life of the process. Thread-safe.
void Tell(absl::string_view notice);

// The cause of a failure that will come with every call until the user mends a setting. A caller
// who goes on without the service should Tell of it.
inline constexpr char kFaultOfSetting[] = "fault-of-setting";

// For a process that has no standard error: from now on, notices wait for TakeNotices. That gives
// the lines that have come since its last call, each with its newline.
void HoldNotices();
std::string TakeNotices();

}  // namespace cubind
