#include <iostream>

#include "absl/strings/str_format.h"
#include "base/units.h"
#include "cli/command_line.h"
#include "cli/json.h"
#include "client/service/connection.h"
#include "proto/stats_table.h"

namespace cubind::cli {
namespace {

std::string Formatted(double value, StatRow::Unit unit) {
  if (unit == StatRow::Unit::kBytes) return FormatByteSize(static_cast<uint64_t>(value));
  return absl::StrFormat("%.*f", unit == StatRow::Unit::kSeconds ? 1 : 0, value);
}

void Print(const v1::Stats& stats) {
  absl::string_view line;
  for (const StatRow& row : kStatRows) {
    std::cout << (line == row.line ? ", "
                                   : absl::StrFormat("%s%-10s", line.empty() ? "" : "\n", row.line))
              << Formatted(ValueOf(row, stats), row.unit) << " " << row.words;
    line = row.line;
  }
  std::cout << "\nAll but the cache's size is counted since the daemon started.\n";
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
