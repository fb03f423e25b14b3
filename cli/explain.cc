#include <iostream>

#include "absl/time/time.h"
#include "base/text.h"
#include "cli/command_line.h"
#include "cli/json.h"
#include "client/service/connection.h"

namespace cubind::cli {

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
  const absl::StatusOr<v1::ExplainResponse> response = Connection(line.settings()).Explain(request);
  if (!response.ok()) return Fail(response.status());
  if (json) {
    std::cout << MissesToJson(*response);
    return kDone;
  }
  if (response->misses().empty()) std::cout << "No miss is recorded.\n";
  for (const v1::Miss& miss : response->misses()) {
    std::cout << absl::FormatTime("%Y-%m-%d %H:%M:%S  ", absl::FromUnixSeconds(miss.unix_seconds()),
                                  absl::LocalTimeZone())
              << Printable(miss.name()) << " for " << miss.target() << ", asked for by "
              << Printable(miss.client()) << "\n";
    for (const std::string& reason : miss.reasons())
      std::cout << "    " << Printable(reason) << "\n";
  }
  return kDone;
}

}  // namespace cubind::cli
