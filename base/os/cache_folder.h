#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace cubind {

// Whether other hosts may have mounted the file system that `path` is on.
bool IsOnNetwork(const std::string& path);

// The same for a folder that may not have been made yet.
bool WouldBeOnNetwork(const std::string& folder);

// Where a user's own daemon keeps its database, and what becomes of the folder that was meant if
// that will not do. All paths are absolute.
struct CacheFolders {
  // `named` is meant, else the usual place for caches. A private folder on a local disk stands in
  // for one that cannot be written, holds a cache that is another user's (for root too) or that
  // all may write to, does not answer, or is on a network file system and not `is_unshared`. It
  // makes the folder that it chooses.
  static absl::StatusOr<CacheFolders> Choose(const std::string& named, bool is_unshared);
  // By CUBIND_CACHE_DIR and CUBIND_CACHE_DIR_UNSHARED.
  static absl::StatusOr<CacheFolders> OfThisUser();

  std::string own;
  // The folder that was meant, if it holds a cache, and if it is on a network file system.
  std::string read_only;
  std::string network;
  // Says what became of it, unless it is `own`.
  std::string detour;
  // Whether a user would want to hear of that without asking.
  bool is_surprise = false;
  // Whether the folder was to hold the database, as `is_unshared` has it, and does not answer. A
  // daemon that runs there is lost.
  bool is_own_hung = false;
};

// CacheFolders::OfThisUser().own
absl::StatusOr<std::string> OwnCacheFolder();

// Where what holds only for this boot is kept: the cache folder, unless its mount could hang.
absl::StatusOr<std::string> LocalFolderFor(const std::string& cache_folder);

// The absolute path, if a value of --shared-cache is a plain path and no URL.
std::optional<std::string> PlainFolderIn(absl::string_view shared_cache);

// The user whose cache is in the folder, unless that is this user, or the folder has none yet.
// Files that we made there would be closed to them.
std::optional<uid_t> OtherOwnerOfCache(const std::string& folder);

// Fails with RESOURCE_EXHAUSTED if the folder's disk has next to no inodes left. The system's own
// message speaks only of space, of which there may be plenty.
absl::Status CheckInodes(const std::string& folder);

// The socket, reachable by its user alone, of the daemon that holds a cache folder.
std::string PrivateSocketOf(const std::string& cache_folder);
std::string LookupSocketBeside(const std::string& private_socket);

}  // namespace cubind
