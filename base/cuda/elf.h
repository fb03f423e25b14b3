#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "base/plain/elf_sections.h"

namespace cubind {

using ElfSection = BasicElfSection<absl::string_view>;

// ReadElfSections, for code that has Abseil's types.
absl::StatusOr<std::vector<ElfSection>> SectionsOf(absl::string_view elf);

}  // namespace cubind
