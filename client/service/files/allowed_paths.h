#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace cubind {

// Files and folders that a server may see. Symlinks and ".." cannot lead out of them.
class AllowedPaths {
 public:
  void Add(const std::string& path);
  bool HasFile(const std::string& path);
  bool HasFolder(const std::string& path);

 private:
  bool HasRealPath(const std::string& path) const;

  std::vector<std::string> roots_;
  absl::flat_hash_map<std::string, bool> folders_;
};

}  // namespace cubind
