#pragma once

#include <cstdint>
#include <string>

namespace cubind {

// One thing that a tool's processes did with a path.
struct FileAccess {
  enum class Kind : uint32_t {
    kLook,
    kRead,
    kRun,
    kList,
    // The tool resolved the path by itself, through a link or "..", and may go on with the result.
    kResolve,
  };

  // Notes what is at the path now.
  static FileAccess Record(Kind kind, std::string path);
  // Whether it is still so, for a process in any working directory.
  bool IsCurrent(const std::string& path_from_here) const;

  Kind kind = Kind::kLook;
  // As the tool spelled it. A relative one starts from the call's working directory.
  std::string path;
  // For kResolve the real path. Otherwise a text that changes with all that the tool could see.
  std::string found;
};

}  // namespace cubind
