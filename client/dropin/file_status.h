#pragma once

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace cubind::dropin {

// As stat, which glibc exports only from 2.33 on.
inline bool ReadFileStatus(const char* path, struct stat& status) {
  return syscall(SYS_stat, path, &status) == 0;
}

}  // namespace cubind::dropin
