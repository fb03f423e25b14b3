#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/digest.h"
#include "base/manifest/digest_memo.h"

namespace cubind {

// The files that make up one build of NVRTC or nvJitLink: the library at `path` and, for NVRTC,
// the libnvrtc-builtins beside it.
std::vector<std::string> FilesOfLibrary(const std::string& path);

// Identifies that build by its content. Reads about 100 MB, unless `memo` knows the files.
absl::StatusOr<Digest> IdentifyLibrary(const std::string& path, DigestMemo& memo);

}  // namespace cubind
