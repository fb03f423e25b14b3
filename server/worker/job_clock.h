#pragma once

#include <ctime>
#include <optional>

#include "absl/strings/string_view.h"

// Where __DATE__ and __TIME__ come from. NVRTC reads the clock in every compile, and token pasting
// can spell those names, so neither shows that they were used. A job therefore has no clock unless
// it asks for one, and without one they expand to text that does not compile.

namespace cubind::worker {

// The job's time zone, in seconds east of UTC, or nothing for no clock.
void SetJobClock(std::optional<int> utc_offset);

// Stands in for ctime.
char* FormatJobTime(time_t now);

// Whether a compile that had no clock may have failed for that reason.
bool MayHaveMissedClock(absl::string_view log);

}  // namespace cubind::worker
