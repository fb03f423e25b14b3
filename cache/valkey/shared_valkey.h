#pragma once

#include "absl/status/statusor.h"
#include "cache/seal.h"
#include "cache/shared_store.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

// Opens the Valkey or Redis server that a URL names; see ValkeyUrl.
absl::StatusOr<SharedStore> OpenValkeyUrl(absl::string_view url, const v1::Layers& setting,
                                          const Seal& seal);

}  // namespace cubind
