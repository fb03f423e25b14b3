#include "cli/entry_filter.h"

#include <algorithm>
#include <array>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/targets.h"
#include "client/service/connection.h"

namespace cubind::cli {
namespace {

// The workers' compilers, and one for each file of a tool or a framework.
constexpr std::array kOwnTools = {"nvrtc", "nvjitlink", CUBIND_TOOL_NAMES};
// A number from here on is a Unix time, and a smaller one a span of seconds.
constexpr double kFirstUnixTime = 1e9;

absl::StatusOr<absl::Duration> TimeSince(absl::string_view typed) {
  const absl::string_view text = absl::StripAsciiWhitespace(typed);
  double number = 0;
  if (absl::SimpleAtod(absl::StripPrefix(text, "@"), &number) &&
      (number >= kFirstUnixTime || text.front() == '@')) {
    return absl::Now() - (absl::UnixEpoch() + absl::Seconds(number));
  }
  if (absl::string_view days = text;
      absl::ConsumeSuffix(&days, "d") && absl::SimpleAtod(days, &number) && number > 0) {
    return absl::Hours(24 * number);
  }
  for (const char* format :
       {"%Y-%m-%dT%H:%M:%E*S%Ez", "%Y-%m-%d %H:%M:%E*S%Ez", "%Y-%m-%dT%H:%M:%E*S",
        "%Y-%m-%d %H:%M:%E*S", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M", "%Y-%m-%d"}) {
    absl::Time time;
    if (absl::ParseTime(format, text, absl::LocalTimeZone(), &time, nullptr))
      return absl::Now() - time;
  }
  if (const absl::StatusOr<absl::Duration> span = ParseTimeSpan(text); span.ok()) return span;
  return absl::InvalidArgumentError(
      absl::StrCat("--since: '", Printable(typed),
                   "' is not a time; write a span such as 30m or 7d, a date such as "
                   "2026-05-01T12:00, or a Unix time"));
}

// A client may deposit under any name.
absl::Status CheckTool(const std::string& tool, const Settings& settings) {
  if (std::ranges::count(kOwnTools, tool) > 0) return absl::OkStatus();
  v1::ListRequest request;
  request.mutable_filter()->add_tools(tool);
  CUBIND_ASSIGN_OR_RETURN(const v1::ListResponse list, Connection(settings).List(request));
  if (!list.entries().empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("--tool: '", Printable(tool), "' is none of ",
                                                 absl::StrJoin(kOwnTools, ", "),
                                                 ", and no entry has it"));
}

}  // namespace

FilterFlags::FilterFlags(CommandLine& line) : settings_(line.settings()) {
  line.Add("--arch", "LIST", arch_, "Only those for these GPUs, such as sm_90, or native");
  line.Add("--tool", "LIST", tools_,
           "Only those of these tools, such as " + absl::StrJoin(kOwnTools, ", "));
  line.Add("--since", "TIME", since_,
           "Only those made or used since then: 30m, 7d, 2026-05-01T12:00, or a Unix time");
}

absl::StatusOr<v1::EntryFilter> FilterFlags::Read() const {
  v1::EntryFilter filter;
  if (!arch_.empty()) {
    v1::ToolchainChoice ignored;
    CUBIND_ASSIGN_OR_RETURN(const std::vector<Arch> targets, ParseTargets(arch_, ignored));
    for (const Arch& target : targets) filter.add_targets(target.Name());
  }
  for (const std::string& list : tools_) {
    for (const absl::string_view name : absl::StrSplit(list, ',')) {
      const std::string tool = absl::AsciiStrToLower(absl::StripAsciiWhitespace(name));
      CUBIND_RETURN_IF_ERROR(CheckTool(tool, settings_));
      filter.add_tools(tool);
    }
  }
  if (!since_.empty()) {
    // A span, because the server's clock may differ from this one.
    CUBIND_ASSIGN_OR_RETURN(const absl::Duration span, TimeSince(since_));
    filter.set_used_within_seconds(
        std::max(absl::ToDoubleSeconds(span), std::numeric_limits<double>::min()));
  }
  return filter;
}

}  // namespace cubind::cli
