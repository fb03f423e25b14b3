#pragma once

#include "absl/status/statusor.h"
#include "cache/seal.h"
#include "cache/shared_store.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

// Opens s3://BUCKET/PREFIX. As for AWS's tools, the prefix has no escapes.
absl::StatusOr<SharedStore> OpenBucketUrl(absl::string_view url, const v1::Layers& setting,
                                          const Seal& seal);

}  // namespace cubind
