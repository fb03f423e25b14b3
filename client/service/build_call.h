#pragma once

#include "client/service/files/client_disk.h"
#include "client/service/files/list_memory.h"
#include "client/service/own_toolkits.h"
#include "client/service/transport.h"

namespace cubind {

struct BuildTerms {
  const BuildSpec& spec;
  const Settings& settings;
  // Whether the server may have any file that it asks for.
  bool is_trusted;
  FileMemory& files;
  ListMemory& lists;
  Transport& transport;
  const Toolkits& toolkits;
  const std::string& run;
};

// One attempt at a build, on one server: look up, confirm the files, and build if that missed.
// Fails with ABORTED if a file changed under it, so that another attempt may succeed.
absl::StatusOr<std::vector<v1::Result>> BuildOnce(const BuildTerms& terms);

}  // namespace cubind
