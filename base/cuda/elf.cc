#include "base/cuda/elf.h"

#include "base/plain/bytes.h"

namespace cubind {

absl::StatusOr<std::vector<ElfSection>> SectionsOf(absl::string_view elf) {
  std::vector<ElfSection> sections;
  try {
    for (const auto& [header, name, data] : ReadElfSections(AnyText(elf))) {
      sections.push_back({header, {name.data(), name.size()}, {data.data(), data.size()}});
    }
  } catch (const UnreadableData& error) {
    return absl::InvalidArgumentError(error.what());
  }
  return sections;
}

}  // namespace cubind
