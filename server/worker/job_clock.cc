#include "server/worker/job_clock.h"

#include <cstring>

#include "absl/strings/match.h"

namespace cubind::worker {
namespace {

// In ctime's layout. NVRTC puts the date and the time between quotes, which these close.
constexpr char kNoTime[] = "Thu \" _Ck0_\" _Ck0_      \n";

std::optional<int> job_utc_offset;

}  // namespace

void SetJobClock(std::optional<int> utc_offset) { job_utc_offset = utc_offset; }

char* FormatJobTime(time_t now) {
  static char text[sizeof kNoTime];
  if (!job_utc_offset) return static_cast<char*>(std::memcpy(text, kNoTime, sizeof text));
  const time_t local = now + *job_utc_offset;
  tm fields{};
  return strftime(text, sizeof text, "%a %b %e %T %Y\n", gmtime_r(&local, &fields)) != 0 ? text
                                                                                         : nullptr;
}

bool MayHaveMissedClock(absl::string_view log) {
  return !job_utc_offset && (absl::StrContains(log, "cubind_has_no_clock") ||
                             absl::StrContains(log, "improperly terminated macro invocation"));
}

}  // namespace cubind::worker
