#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/manifest/digest_memo.h"
#include "base/plain/toolkit_search.h"

namespace cubind {

// ToolkitsIn, which fails if there is none.
absl::StatusOr<std::vector<ToolchainLayout>> FindToolchains(const std::string& folder);

// The toolkit that an NVRTC or nvJitLink belongs to, or else one of that library alone.
ToolchainLayout ToolchainAround(const std::string& library);
ToolchainLayout ToolchainOfOne(const std::string& library);

// The digest of its cuda_runtime_api.h, which tells toolkits' headers apart, or "".
std::string MarkerOf(const ToolchainLayout& layout, DigestMemo& memo);

// UsualToolkitFolder, for the program that this process works for, if any.
absl::StatusOr<std::string> DefaultToolchainFolder();

}  // namespace cubind
