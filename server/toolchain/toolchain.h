#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/cuda/layout_stamps.h"
#include "base/cuda/toolchain_layout.h"
#include "base/manifest/digest_memo.h"
#include "cache/tier.h"
#include "cubind/v1/cubind.pb.h"
#include "server/toolchain/toolkit_headers.h"

namespace cubind {

// One build of the compiler and linker, known by its content, with its headers.
struct Toolchain {
  // Tries the libraries in a real worker, and adds what only that can tell to the info.
  using Trial = std::function<absl::Status(Toolchain&)>;

  // Reads the identities of the libraries and of the headers.
  static absl::StatusOr<Toolchain> Identify(const ToolchainLayout& layout, DigestMemo& memo);

  // Completes the info, with a trial unless `cache` remembers one of these very libraries. So a
  // daemon that only serves hits never loads them.
  absl::Status Learn(Tier& cache, const Trial& trial);
  // The same, with a trial in any case.
  absl::Status Try(const Trial& trial);

  // Such as "13.0.88".
  const std::string& release() const {
    return layout.nvrtc.empty() ? info.nvjitlink_release() : info.nvrtc_release();
  }

  ToolchainLayout layout;
  // From before the libraries were read. Once they have changed, its results must not be stored: a
  // file that is overwritten in place changes under its workers.
  LayoutStamps stamps;
  ToolkitHeaders headers;
  v1::ToolchainInfo info;
};

}  // namespace cubind
