#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace cubind {

// Makes and returns, as an absolute path, the cache folder of this user's own daemon:
// CUBIND_CACHE_DIR, else the usual place for caches, else a private folder on a local disk.
absl::StatusOr<std::string> OwnCacheFolder();

// The socket, reachable by its user alone, of the daemon that holds a cache folder.
std::string PrivateSocketOf(const std::string& cache_folder);

}  // namespace cubind
