#include <iostream>

#include "cli/command_line.h"
#include "cli/progress.h"
#include "client/service/connection.h"

namespace cubind::cli {

int Stop(const Arguments& arguments) {
  CommandLine line("stop", "Stop the daemon once its jobs are done. The cache stays.");
  if (const std::optional<int> code = line.Parse(arguments)) return *code;

  const absl::StatusOr<bool> was_running = [&] {
    const Progress progress("waiting for the daemon's jobs");
    return Connection(line.settings()).Stop();
  }();
  if (!was_running.ok()) return Fail(was_running.status());
  std::cout << (*was_running ? "Stopped.\n" : "No daemon is running.\n");
  return kDone;
}

}  // namespace cubind::cli
