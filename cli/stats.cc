#include <iostream>

#include "absl/strings/str_format.h"
#include "base/units.h"
#include "cli/command_line.h"
#include "cli/json.h"
#include "client/connection.h"

namespace cubind::cli {
namespace {

void Print(const v1::Stats& s) {
  std::cout << absl::StrFormat("Cache     %d entries, %s of %s; %d evicted\n", s.entries(),
                               FormatByteSize(s.size_bytes()), FormatByteSize(s.size_limit_bytes()),
                               s.evicted_entries())
            << "Since the daemon started:\n"
            << absl::StrFormat(
                   "Results   %d hits (%d from the shared cache), %d joined, %d misses\n", s.hits(),
                   s.shared_hits(), s.joins(), s.misses())
            << absl::StrFormat("Saved     %.1f s\n", s.seconds_saved())
            << absl::StrFormat("Jobs      %d compiles, %d links; %d running, %d waiting\n",
                               s.compiles(), s.links(), s.running_jobs(), s.queued_jobs())
            << absl::StrFormat(
                   "Failed    %d in the code, %d crashes, %d out of time, %d of memory\n",
                   s.code_errors(), s.worker_crashes(), s.job_timeouts(), s.job_memory_kills())
            << absl::StrFormat("Storage   %d damaged records, %d failures to store\n",
                               s.damaged_records(), s.store_failures());
}

}  // namespace

int Stats(const Arguments& arguments) {
  CommandLine line("stats", "Show hits, compiles and the size of the cache.");
  bool json = false;
  line.AddSwitch("--json", json, "Print every counter, as JSON");
  if (const std::optional<int> code = line.Parse(arguments)) return *code;

  const absl::StatusOr<v1::Stats> stats = Connection(line.settings()).GetStats();
  if (!stats.ok()) return Fail(stats.status());
  if (json) {
    std::cout << StatsToJson(*stats);
  } else {
    Print(*stats);
  }
  return kDone;
}

}  // namespace cubind::cli
