#pragma once

#include <initializer_list>
#include <string_view>

namespace cubind {

struct Replacement {
  std::string_view symbol;
  const void* address;
};

// Makes one loaded library find these addresses for symbols that it imports, for as long as it
// is loaded. The rest of the program is not affected, as it would be by exporting them. If it
// returns false, errno says why.
[[nodiscard]] bool TryReplaceImports(void* library,
                                     std::initializer_list<Replacement> replacements);

}  // namespace cubind
