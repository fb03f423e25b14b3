#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/manifest/manifest.h"
#include "client/programs/call_folders.h"

namespace cubind::programs {

// Says what one caller has at the paths of a manifest. Beside those of files, there are paths for
// the other things that a tool can depend on. Not thread-safe.
class CallView {
 public:
  // The paths of the name by which the tool was called, of all variables together, of the CPU's
  // model and features, and of the width of the caller's terminal.
  static constexpr char kToolName[] = "/@name";
  static constexpr char kEnvironment[] = "/@environment";
  static constexpr char kCpu[] = "/@CPU";
  static constexpr char kTerminal[] = "/@terminal";

  CallView(const ToolCall& call, const CallFolders& folders, bool accepts_paths)
      : call_(call), folders_(folders), accepts_paths_(accepts_paths) {}

  // The path of a variable's value.
  static std::string PathOfVariable(absl::string_view name);
  // The path of what a label of CallFolders stands for.
  static std::string PathOfName(absl::string_view label);
  // A path that is one file with another such exactly if the two files have one mtime.
  static std::string PathOfTime(absl::string_view file);
  // The path of whether a folder's real path is shorter than its spelling.
  static std::string PathOfShortcut(absl::string_view folder);
  // The path of the names in a folder.
  static std::string PathOfListing(absl::string_view folder);
  // The path of the file that a search of a variable's folders finds after `skipped` others.
  static std::string PathOfSearch(absl::string_view variable, size_t skipped,
                                  absl::string_view name);

  FileState Look(absl::string_view path, bool read);

  // The folders of a variable such as PATH, each ending with '/'.
  const std::vector<std::string>& SearchFolders(absl::string_view variable);
  // What a search of them can find, in order.
  std::vector<std::string> Search(absl::string_view variable, absl::string_view name);

 private:
  std::optional<FileState> LookAtCaller(absl::string_view path);
  std::optional<FileState> LookAtAspectOfFile(absl::string_view path);
  FileState LookAtFile(const std::string& path, bool read);
  FileState StateOfText(absl::string_view path, const std::optional<std::string>& text);

  const ToolCall& call_;
  const CallFolders& folders_;
  const bool accepts_paths_;
  absl::flat_hash_map<std::string, std::vector<std::string>> search_folders_;
  absl::flat_hash_map<std::string, uint64_t> identities_;
};

// The variables whose folders are searched for programs, for shared libraries, and for gcc's specs.
inline constexpr absl::string_view kSearchVariables[] = {"PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH"};

}  // namespace cubind::programs
