#include <iostream>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/entry_filter.h"
#include "cli/json.h"
#include "client/service/connection.h"

namespace cubind::cli {
namespace {

constexpr char kRow[] = "%-16s  %-9s  %-11s  %10s  %6s  %-16s  %-12s  %s\n";

void Print(const v1::EntryInfo& entry, absl::TimeZone zone) {
  const absl::Time used = absl::FromUnixSeconds(entry.last_used_unix_seconds());
  std::cout << absl::StrFormat(
      kRow, absl::BytesToHexString(entry.key()).substr(0, 16), Printable(entry.tool()),
      Printable(entry.target()), FormatByteSize(entry.size_bytes()), absl::StrCat(entry.uses()),
      used == absl::UnixEpoch() ? "-" : absl::FormatTime("%Y-%m-%d %H:%M", used, zone),
      NameOf(entry.origin()), Printable(entry.name()));
}

}  // namespace

int List(const Arguments& arguments) {
  CommandLine line("list",
                   "List the entries of the cache, its packs and its shared folder, most recently "
                   "used first.");
  FilterFlags flags(line);
  bool json = false;
  line.AddSwitch("--json", json, "Print JSON");
  if (const std::optional<int> code = line.Parse(arguments)) return *code;

  const absl::StatusOr<v1::EntryFilter> filter = flags.Read();
  if (!filter.ok()) return Fail(filter.status());
  v1::ListRequest request;
  *request.mutable_filter() = *filter;
  const absl::StatusOr<v1::ListResponse> list = Connection(line.settings()).List(request);
  if (!list.ok()) return Fail(list.status());
  if (json) {
    std::cout << EntriesToJson(*list);
  } else if (list->entries().empty()) {
    std::cout << "No entries.\n";
  } else {
    std::cout << absl::StrFormat(kRow, "KEY", "TOOL", "ARCH", "SIZE", "USES", "LAST USED", "IN",
                                 "NAME");
    const absl::TimeZone zone = absl::LocalTimeZone();
    for (const v1::EntryInfo& entry : list->entries()) Print(entry, zone);
  }
  return kDone;
}

}  // namespace cubind::cli
