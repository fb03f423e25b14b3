#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"

namespace cubind {

// Tells which paths lead through /proc/self, as /dev/fd/3 and /dev/stdin do, and so mean another
// file in each process. It remembers folders, so one serves one request.
class OwnProcessPaths {
 public:
  // `is_link` says whether the path's last part is a symlink.
  bool Contains(const std::string& path, bool is_link) { return Walk(path, is_link, 0); }

 private:
  bool Walk(const std::string& path, bool is_link, int links_followed);
  bool WalkFolder(const std::string& folder, int links_followed);

  absl::flat_hash_map<std::string, bool> folders_;
};

}  // namespace cubind
