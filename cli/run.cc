#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <iostream>

#include "base/text.h"
#include "cli/command_line.h"
#include "cli/miss_watch.h"
#include "client/agent/launch.h"

namespace cubind::cli {
namespace {

// As env has them, so that they are not taken for the program's own.
constexpr int kRunFailed = 125;
constexpr int kCannotExecute = 126;
constexpr int kNoSuchProgram = 127;

// Returns only if that fails.
int Become(const std::vector<std::string>& program, const agent::RunOptions& options) {
  if (const absl::Status status = agent::PrepareRun(options); !status.ok()) {
    const bool needs_cache = options.misses_fd >= 0;
    std::cerr << "cubind run: " << (needs_cache ? "" : "going on without the cache: ")
              << status.message() << "\n";
    if (needs_cache) return kRunFailed;
  }

  execvp(program.front().c_str(), CStrings(program).data());
  const int error = errno;
  std::cerr << "cubind run: cannot run '" << Printable(program.front())
            << "': " << std::strerror(error) << "\n";
  return error == ENOENT ? kNoSuchProgram : kCannotExecute;
}

}  // namespace

int Run(const Arguments& arguments) {
  CommandLine line("run", "Run a program, and serve what it compiles from the cache.");
  agent::RunOptions options;
  std::vector<std::string> program;
  line.AddSwitch("--summary", options.summary,
                 "At the end, print hits, compiles, and calls that were passed through");
  line.AddSwitch("--verify", options.verify,
                 "Also run the program's own library, and report code that differs");
  bool fail_on_miss = false;
  line.AddSwitch("--fail-on-miss", fail_on_miss,
                 "Let the program finish, then exit with 125 after a miss, or if no call was seen");
  bool retune = false;
  line.AddSwitch("--retune", retune,
                 "Time an autotuner's candidates again, and keep the new choice");
  line.AddProgram(program, "The program and its arguments follow: cubind run -- python app.py");
  if (const std::optional<int> code = line.Parse(arguments)) {
    return *code == kDone ? kDone : kRunFailed;
  }
  if (program.empty()) {
    std::cerr << "cubind run: no program is named; try `cubind run -- python app.py`\n";
    return kRunFailed;
  }

  options.summary |= options.verify;
  line.settings().Export();
  if (retune) setenv("CUBIND_RETUNE", "1", 1);
  if (!fail_on_miss) return Become(program, options);
  return WatchForMisses(
      [&](int misses_fd) {
        options.misses_fd = misses_fd;
        return Become(program, options);
      },
      kRunFailed);
}

}  // namespace cubind::cli
