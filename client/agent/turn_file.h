#pragma once

#include <fcntl.h>

#include <string>

#include "base/os/cache_folder.h"
#include "base/plain/files.h"

// The agents of one cache folder on one host take turns by locking single bytes of a file. A lock
// ends when its descriptor is closed, and so with its holder.
namespace cubind::agent {

// Not valid if there is no folder for it.
inline UniqueFd OpenTurnFile(const std::string& name) {
  static const auto& folder = *new std::string([] {
    const absl::StatusOr<std::string> own = OwnCacheFolder();
    return own.ok() ? LocalFolderFor(*own).value_or("") : "";
  }());
  if (folder.empty()) return {};
  return UniqueFd(open((folder + "/run/" + name).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
}

inline bool SetLock(int file, off_t place, int16_t type) {
  struct flock lock {
    .l_type = type, .l_whence = SEEK_SET, .l_start = place, .l_len = 1
  };
  return fcntl(file, F_OFD_SETLK, &lock) == 0;
}

// By way of another descriptor.
inline bool IsLocked(int file, off_t place) {
  struct flock lock {
    .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = place, .l_len = 1
  };
  return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace cubind::agent
