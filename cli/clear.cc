#include <iostream>

#include "cli/command_line.h"
#include "client/service/connection.h"
#include "client/service/passed_calls.h"

namespace cubind::cli {

int Clear(const Arguments& arguments) {
  CommandLine line("clear",
                   "Empty the server's own cache. Packs and a shared cache keep their entries.");
  if (const std::optional<int> code = line.Parse(arguments)) return *code;

  const absl::StatusOr<v1::ClearResponse> response = Connection(line.settings()).Clear();
  if (!response.ok()) return Fail(response.status());
  ForgetPassedCalls();
  std::cout << "Entries removed: " << response->removed_entries() << "\n";
  return kDone;
}

}  // namespace cubind::cli
