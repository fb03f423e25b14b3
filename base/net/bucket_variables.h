#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cubind {

// Whether NAME=VALUE bears on how AWS's tools reach a bucket, or as whom.
bool IsBucketVariable(absl::string_view variable);

bool IsBucketUrl(absl::string_view shared_cache);

// Those of this process, with absolute paths. None unless `shared_cache` names a bucket.
std::vector<std::string> BucketVariablesFor(absl::string_view shared_cache);

}  // namespace cubind
