#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/digest.h"

// A client and its own daemon can be in different containers, which share only the cache folder.
// The client then hands its NVRTC or nvJitLink over by copying it there.

namespace cubind {

// The cause of the daemon's refusal when it needs such a copy.
inline constexpr char kLibraryUnseen[] = "library-unseen";

// Where the copy of the library at `path` is, or would be.
std::string HandedLibraryPath(const std::string& cache_folder, const std::string& path,
                              const Digest& identity);

// Makes that copy, unless it is there. The oldest of many copies make room.
absl::Status HandOverLibrary(const std::string& cache_folder, const std::string& path,
                             const Digest& identity);

}  // namespace cubind
