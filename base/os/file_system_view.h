#pragma once

#include <sys/stat.h>

#include <string>

namespace cubind {

// Equal in two processes when a path means the same file to both.
inline std::string FileSystemView() {
  std::string view;
  for (const char* path : {"/", "/proc/self/ns/mnt"}) {
    struct stat info {};
    stat(path, &info);
    view += std::to_string(info.st_dev) + ':' + std::to_string(info.st_ino) + ' ';
  }
  return view;
}

}  // namespace cubind
