#pragma once

#include <elf.h>

#include <vector>

#include "absl/status/statusor.h"

namespace cubind {

struct ElfSection {
  Elf64_Shdr header{};
  absl::string_view name;
  // Empty if it takes no room in the file.
  absl::string_view data;
};

// The sections of a cubin or host object, by their index. Fails if any part passes the end.
absl::StatusOr<std::vector<ElfSection>> SectionsOf(absl::string_view elf);

}  // namespace cubind
