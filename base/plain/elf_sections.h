#pragma once

#include <elf.h>

#include <string_view>
#include <vector>

namespace cubind {

template <typename View>
struct BasicElfSection {
  Elf64_Shdr header{};
  View name;
  // Empty if it takes no room in the file.
  View data;
};

// The sections of a cubin or host object, by their index. Throws UnreadableData if any part passes
// the end.
std::vector<BasicElfSection<std::string_view>> ReadElfSections(std::string_view elf);

}  // namespace cubind
