#include <algorithm>
#include <cstdio>
#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/commands.h"

namespace cubind::cli {
namespace {

struct Command {
  absl::string_view name;
  int (*run)(const Arguments&);
  absl::string_view summary;
};

constexpr Command kCommands[] = {
    {"compile", Compile, "Compile a CUDA source to a cubin, PTX or LTO-IR"},
    {"link", Link, "Link sources and compiled fragments into a cubin or PTX"},
    {"run", Run, "Run an unchanged program, and cache what it compiles"},
    {"serve", Serve, "Run the service in the foreground"},
    {"stats", Stats, "Show hits, compiles and the size of the cache"},
    {"explain", Explain, "Say why the recent misses were misses"},
    {"warm", Warm, "Build what is in the cache again for another GPU or toolkit"},
    {"list", List, "List the entries in the cache"},
    {"show", Show, "Show an entry's recipe, headers, toolchain, uses and log"},
    {"remove", Remove, "Remove entries from the cache"},
    {"export", Export, "Write the cache's entries to one file, a pack"},
    {"import", Import, "Copy a pack's entries into the cache"},
    {"clear", Clear, "Empty the cache"},
    {"doctor", Doctor, "Check the server, its toolchains, its sandbox and the GPU"},
    {"stop", Stop, "Stop the daemon once its jobs are done"},
};

void PrintUsage(std::ostream& out) {
  out << "cubind compiles each CUDA kernel once, and keeps it for every process.\n\n"
         "Usage: cubind COMMAND [OPTIONS]\n\nCommands:\n";
  for (const Command& command : kCommands) {
    out << absl::StrFormat("  %-9s%s\n", command.name, command.summary);
  }
  out << "\n`cubind COMMAND --help` describes one, and `cubind --version` prints the version.\n"
         "Unless --server or CUBIND_SERVER names a server, your own daemon starts on demand.\n\n"
         "Exit codes: 0 done, 1 the code does not compile or link, 2 a wrong call or a refused\n"
         "input, 3 the service failed.\n";
}

int Main(Arguments words) {
  if (words.empty()) {
    PrintUsage(std::cerr);
    return kWrongCall;
  }
  if (words[0] == "--version" || words[0] == "version") {
    std::cout << "cubind " << Version() << "\n";
    return kDone;
  }
  if (words[0] == "help") words[0] = "--help";
  // A subcommand's flags may come before its name.
  const size_t candidates = absl::StartsWith(words[0], "-") ? words.size() : 1;
  for (size_t i = 0; i < candidates; ++i) {
    const Command* command = std::ranges::find(kCommands, words[i], &Command::name);
    if (command == std::end(kCommands)) continue;
    words.erase(words.begin() + static_cast<ptrdiff_t>(i));
    return command->run(words);
  }
  if (words[0] == "--help" || words[0] == "-h") {
    PrintUsage(std::cout);
    return kDone;
  }
  return Fail(absl::InvalidArgumentError("unknown command '" + Printable(words[0]) +
                                         "'; `cubind --help` lists them"));
}

}  // namespace

int Fail(const absl::Status& status) {
  std::cerr << "cubind: " << status.message() << "\n";
  const bool is_callers = absl::IsInvalidArgument(status) || absl::IsOutOfRange(status) ||
                          absl::IsNotFound(status) || absl::IsFailedPrecondition(status);
  return is_callers ? kWrongCall : kServiceFault;
}

}  // namespace cubind::cli

int CubindMain(int argc, char** argv) {
  const int code = cubind::cli::Main({argv + 1, argv + argc});
  if (!std::cout.flush()) {
    std::cerr << "cubind: cannot write to standard output\n";
    std::_Exit(cubind::cli::kWrongCall);
  }
  // Nothing is left to save, and the libraries' destructors take time.
  std::_Exit(code);
}
