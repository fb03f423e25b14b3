#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/net/address.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

// Where this user's own daemon listens. With `start`, it is started unless it runs already;
// without, that case is NOT_FOUND. `meanwhile`, if set, is called while a daemon starts.
absl::StatusOr<Address> FindOwnDaemon(bool start, const std::function<void()>& meanwhile = {});

// The layers that this process's variables and cache folder ask its own daemon for, serialised.
// Tells the user if the cache folder is not the one that was meant.
absl::StatusOr<std::string> OwnLayers();

// False if the own daemon would have nothing to serve from, so that a server's client starts none.
bool HostMayHaveResults();

// Ends the own daemon that has this mark, if it still runs, and starts one in its place. Its
// other clients repeat their calls. An operator's daemon is left alone.
absl::Status ReplaceOwnDaemon(const std::string& mark);

// Returns once a daemon that was told to stop has let go of its cache folder, or at once if the
// folder is not on this machine.
void AwaitExit(const v1::Description& daemon);

// The absolute paths in CUBIND_PACKS.
std::vector<std::string> NamedPacks();

}  // namespace cubind
