#pragma once

#include "absl/status/status.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

// Fails if what is to be built has a field or value of a later version. Protocol Buffers would
// skip it, and the client would get other code than it asked for.
absl::Status CheckAllIsKnown(const v1::CompileRequest& request);
absl::Status CheckAllIsKnown(const v1::LinkRequest& request);
absl::Status CheckAllIsKnown(const v1::DepositRequest& request);

}  // namespace cubind
