#include <algorithm>
#include <iostream>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "cli/command_line.h"
#include "cli/json.h"
#include "client/service/connection.h"
#include "client/service/own_daemon.h"
#include "client/service/passed_calls.h"

namespace cubind::cli {
namespace {

// What a server would not take was missed in the user's own daemon, which may also be that server.
void AddThoseOfHost(const Settings& settings, const v1::ExplainRequest& request,
                    v1::ExplainResponse& all) {
  std::set<std::string> known;
  for (const v1::Miss& miss : all.misses()) known.insert(miss.SerializeAsString());
  const auto own = Connection(OnHost(settings)).Explain(request).value_or(v1::ExplainResponse());
  for (const v1::Miss& miss : own.misses()) {
    if (!known.contains(miss.SerializeAsString())) *all.add_misses() = miss;
  }
}

// The servers' misses and this user's calls that were passed through, newest first.
v1::ExplainResponse Latest(const v1::ExplainResponse& missed, size_t limit) {
  constexpr size_t kDefaultLimit = 20;
  std::vector<v1::Miss> all = LatestPassedCalls();
  all.insert(all.begin(), missed.misses().begin(), missed.misses().end());
  std::ranges::stable_sort(all, std::greater(), &v1::Miss::unix_seconds);
  all.resize(std::min(all.size(), limit == 0 ? kDefaultLimit : limit));
  v1::ExplainResponse latest;
  latest.mutable_misses()->Add(all.begin(), all.end());
  return latest;
}

std::string MissesToText(const v1::ExplainResponse& latest) {
  std::string text = latest.misses().empty() ? "No miss is recorded.\n" : "";
  for (const v1::Miss& miss : latest.misses()) {
    const absl::Time time = absl::FromUnixSeconds(miss.unix_seconds());
    absl::StrAppend(&text, absl::FormatTime("%Y-%m-%d %H:%M:%S  ", time, absl::LocalTimeZone()),
                    Printable(miss.name()), miss.target().empty() ? "" : " for ", miss.target(),
                    ", asked for by ", Printable(miss.client()), "\n");
    for (const std::string& reason : miss.reasons()) {
      absl::StrAppend(&text, "    ", Printable(reason), "\n");
    }
  }
  return text;
}

}  // namespace

int Explain(const Arguments& arguments) {
  CommandLine line("explain",
                   "Say what made each recent miss differ from the nearest entry, newest first.");
  unsigned limit = 0;
  bool json = false;
  line.Add("--limit", "N", limit, "How many misses to explain (default: 20)");
  line.AddSwitch("--json", json, "Print JSON");
  if (const std::optional<int> code = line.Parse(arguments)) return *code;

  v1::ExplainRequest request;
  request.set_limit(limit);
  const absl::StatusOr<v1::ExplainResponse> missed = Connection(line.settings()).Explain(request);
  v1::ExplainResponse all = missed.value_or(v1::ExplainResponse());
  if (!line.settings().server.empty() && HostMayHaveResults()) {
    AddThoseOfHost(line.settings(), request, all);
  }
  const v1::ExplainResponse latest = Latest(all, limit);
  // The server's fault may be why calls were passed through.
  if (missed.ok() || !latest.misses().empty()) {
    std::cout << (json ? MissesToJson(latest) : MissesToText(latest)) << std::flush;
  }
  return missed.ok() ? kDone : Fail(missed.status());
}

}  // namespace cubind::cli
