#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/address.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

// Where this user's own daemon listens. With `start`, it is started unless it runs already;
// without, that case is NOT_FOUND.
absl::StatusOr<Address> FindOwnDaemon(bool start);

// Returns once a daemon that was told to stop has let go of its cache folder, or at once if the
// folder is not on this machine.
void AwaitExit(const v1::Description& daemon);

}  // namespace cubind
