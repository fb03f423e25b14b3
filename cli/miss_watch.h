#pragma once

#include <functional>

namespace cubind::cli {

// `cubind run --fail-on-miss`. Calls `run` in a child, with what it is to give as
// RunOptions::misses_fd, and passes signals on to it. Once the child has ended, names its misses.
// Returns the child's exit code if that is not 0, else `failure` after a miss or if no call was
// seen.
int WatchForMisses(const std::function<int(int misses_fd)>& run, int failure);

}  // namespace cubind::cli
