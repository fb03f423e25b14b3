#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <iostream>

#include "absl/strings/strip.h"
#include "base/plain/environment.h"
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

// python/_cubind_enable.py sets it, to the file to execute whatever the program's first word is.
constexpr char kFileVariable[] = "CUBIND_RUN_FILE";
// And this, so that a Python whose variables differ from its run's gets a run of its own.
constexpr char kSettingsVariable[] = "CUBIND_RUN_SETTINGS";

// A file of variables that was saved with CRLF leaves a return at the end of each.
std::string ValueOf(const std::string& variable) {
  return std::string(absl::StripSuffix(Environment(variable.c_str()), "\r"));
}

// A run counts the calls of the runs inside it, so those leave to it what its variable asks for.
std::string ValueUnlessTaken(const std::string& name) {
  const std::string value = ValueOf("CUBIND_" + name);
  const std::string taken = "CUBIND_RUN_TOOK_" + name;
  if (value.empty() || (Environment(taken.c_str()) == value && agent::IsInRun())) return "";
  setenv(taken.c_str(), value.c_str(), 1);
  return value;
}

// Both return only if that fails.
int Execute(const std::string& file, const std::vector<std::string>& program) {
  execvp(file.c_str(), CStrings(program).data());
  const int error = errno;
  std::cerr << "cubind run: cannot run '" << Printable(file) << "': " << std::strerror(error)
            << "\n";
  return error == ENOENT ? kNoSuchProgram : kCannotExecute;
}

int Become(const std::string& file, const std::vector<std::string>& program,
           const agent::RunOptions& options) {
  if (const absl::Status status = agent::PrepareRun(options); !status.ok()) {
    const bool needs_cache = options.misses_fd >= 0;
    std::cerr << "cubind run: " << (needs_cache ? "" : "going on without the cache: ")
              << status.message() << "\n";
    if (needs_cache) return kRunFailed;
  }
  return Execute(file, program);
}

}  // namespace

int Run(const Arguments& arguments) {
  CommandLine line("run", "Run a program, and serve what it compiles from the cache.");
  const std::string enabled_python = Environment(kFileVariable);
  unsetenv(kFileVariable);
  unsetenv(kSettingsVariable);
  // Any Python of the environment comes here, also the one that is to read the report.
  agent::RunOptions options{.summary = IsOn(ValueUnlessTaken("SUMMARY")),
                            .verify = IsOn(ValueOf("CUBIND_VERIFY")),
                            .report = ValueUnlessTaken("REPORT"),
                            .spares_earlier_report = !enabled_python.empty()};
  bool fail_on_miss = IsOn(ValueUnlessTaken("FAIL_ON_MISS"));
  bool retune = IsOn(ValueOf("CUBIND_RETUNE"));
  std::vector<std::string> program;
  line.AddSwitch("--summary", options.summary,
                 "At the end, print hits, compiles, and calls that were passed through "
                 "(CUBIND_SUMMARY)");
  line.Add("--report", "FILE", options.report,
           "Keep those counts in this JSON file while the program runs; {host} and {pid} are "
           "filled in (CUBIND_REPORT)");
  line.AddSwitch(
      "--verify", options.verify,
      "Also run the program's own library, and report code that differs (CUBIND_VERIFY)");
  line.AddSwitch("--fail-on-miss", fail_on_miss,
                 "Let the program finish, then exit with 125 after a miss, or if no call was seen "
                 "(CUBIND_FAIL_ON_MISS)");
  line.AddSwitch("--retune", retune,
                 "Time an autotuner's candidates again, and keep the new choice (CUBIND_RETUNE)");
  line.AddProgram(program, "The program and its arguments follow: cubind run -- python app.py");
  if (const std::optional<int> code = line.Parse(arguments)) {
    // One wrong variable must not stop every Python.
    if (!enabled_python.empty() && !fail_on_miss) return Execute(enabled_python, program);
    return *code == kDone ? kDone : kRunFailed;
  }
  if (program.empty()) {
    std::cerr << "cubind run: no program is named; try `cubind run -- python app.py`\n";
    return kRunFailed;
  }

  options.summary |= options.verify;
  line.settings().Export();
  retune ? setenv("CUBIND_RETUNE", "1", 1) : unsetenv("CUBIND_RETUNE");
  const std::string& file = enabled_python.empty() ? program.front() : enabled_python;
  if (!fail_on_miss) return Become(file, program, options);
  return WatchForMisses(
      [&](int misses_fd) {
        options.misses_fd = misses_fd;
        return Become(file, program, options);
      },
      kRunFailed);
}

}  // namespace cubind::cli
