#pragma once

#include <ctime>
#include <optional>

#include "absl/strings/string_view.h"

// Where __DATE__ and __TIME__ come from. NVRTC reads the clock in every compile, and token pasting
// can spell those names, so neither shows that they were used. A job therefore has no clock unless
// it asks for one, and without one they expand to text that does not compile.

namespace cubind::worker {

// What the text has that stands for the time. Its expansion is an error even in the argument of a
// macro that only makes a string of it: one that names the macro, and one that no pragma silences.
inline constexpr const char* kNoClockOptions[] = {
    "--define-macro=_Ck0_=cubind_has_no_clock(,) cubind_has_no_clock(",
    "--define-macro=cubind_has_no_clock(x)=x"};

// The job's time zone, in seconds east of UTC, or nothing for no clock.
void SetJobClock(std::optional<int> utc_offset);

// Stands in for ctime.
char* FormatJobTime(time_t now);

// Whether a compile that had no clock may have failed for that reason.
bool MayHaveMissedClock(absl::string_view log);

}  // namespace cubind::worker
