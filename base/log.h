#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace cubind {

// The daemon's log. It goes to standard error, unless LogToFile was called. A message is always
// one line: its control characters are escaped.

void LogInfo(absl::string_view message);
void LogWarning(absl::string_view message);
void LogError(absl::string_view message);

// Keeps that file and one older, of at most 4 MiB each. If it cannot be opened, nothing is logged.
void LogToFile(const std::string& path);

}  // namespace cubind
