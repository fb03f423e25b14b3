// The command's program. `cubind run` stands before every call of a compiler in a build, and
// loading protobuf would take longer than all else that it does. So the other commands are in a
// module.

#include <iostream>
#include <string>

#include "cli/commands.h"
#include "cli/module.h"

int main(int argc, char** argv) {
  if (argc > 1 && std::string(argv[1]) == "run") return cubind::cli::Run({argv + 2, argv + argc});
  const absl::StatusOr<void*> entry =
      cubind::cli::LoadFromModule("libcubind-commands.so", "CubindMain");
  if (entry.ok()) return reinterpret_cast<decltype(&CubindMain)>(*entry)(argc, argv);
  std::cerr << "cubind: " << entry.status().message() << "\n";
  return cubind::cli::kServiceFault;
}
