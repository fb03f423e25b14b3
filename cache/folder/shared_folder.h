#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "cache/seal.h"
#include "cache/shared_store.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

// Opens the folder that a file: URL names, for all who may write to it.
absl::StatusOr<SharedStore> OpenFolderUrl(absl::string_view url, const v1::Layers& setting,
                                          const Seal& seal);

// The same for an absolute path. A private folder is for one user's hosts alone.
absl::StatusOr<SharedStore> OpenSharedFolder(const std::string& folder, bool is_private,
                                             const v1::Layers& setting, const Seal& seal);

}  // namespace cubind
