#pragma once

#include <functional>
#include <string_view>

#include "absl/strings/string_view.h"
#include "base/manifest/manifest.h"

// What client and server agree on about the PathConditions of a compile. RealName in cubind.proto
// is the specification.

namespace cubind {

// The program's whole name, and the headers beside it.
constexpr char kSourceLabel[] = "source";
constexpr char kWorkingDirectoryLabel[] = "cwd";
// The program's file name, as a part of a symbol.
constexpr char kFileNameLabel[] = "file";
// Where the source and its headers are. No caller can accept another's.
constexpr char kUnitLabel[] = "unit";
// Has no name, and holds for every client that gives real names. A result that may have a virtual
// name in it needs it not to hold.
constexpr char kRealNamesLabel[] = "real names";

// What is found at the path of a condition that holds: a folder that has no other name.
inline FileState StateOfHeld(absl::string_view path) {
  const uint64_t hash = std::hash<std::string_view>()({path.data(), path.size()});
  return {FileKind::kDirectory, hash | uint64_t{1} << 63};
}

}  // namespace cubind
