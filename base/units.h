#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace cubind {

// Takes "4096", "1.5GiB", "10 GB" (powers of 1000), "512Mi" or "512M" (powers of 1024).
absl::StatusOr<uint64_t> ParseByteSize(absl::string_view text);

// Gives "512 B" or "1.5 GiB".
std::string FormatByteSize(uint64_t bytes);

// Takes "300s", "1h30m", or a number of seconds.
absl::StatusOr<absl::Duration> ParseTimeSpan(absl::string_view text);

}  // namespace cubind
