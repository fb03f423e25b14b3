#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "base/text.h"
#include "cli/command_line.h"
#include "client/service/connection.h"

namespace cubind::cli {

int Remove(const Arguments& arguments) {
  CommandLine line("remove",
                   "Remove entries from the cache, and from the shared cache. If one key is wrong, "
                   "none is removed.");
  std::vector<std::string> keys;
  line.Add("KEY", "", keys, "Keys of `cubind list`, or any start of one that no other has");
  if (const std::optional<int> code = line.Parse(arguments)) return *code;

  v1::RemoveRequest request;
  for (const std::string& key : keys)
    request.add_keys(absl::CHexEscape(absl::StripAsciiWhitespace(key)));
  const absl::StatusOr<v1::RemoveResponse> response = Connection(line.settings()).Remove(request);
  if (!response.ok()) return Fail(response.status());
  for (const std::string& place : response->kept_in()) {
    std::cerr << "cubind: " << Printable(place) << " is only read, and still serves what it has\n";
  }
  std::cout << "Entries removed: " << response->removed_entries() << "\n";
  return kDone;
}

}  // namespace cubind::cli
