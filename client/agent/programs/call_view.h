#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/manifest/manifest.h"
#include "client/agent/programs/call_folders.h"
#include "client/agent/programs/tool.h"

namespace cubind::agent {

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
  // Each of these starts a path. A variable's name follows the first, and a label of CallFolders
  // the second.
  static constexpr char kVariable[] = "/@variable/";
  static constexpr char kName[] = "/@path of/";
  // Two such are one file exactly if the files that follow have one mtime.
  static constexpr char kTime[] = "/@mtime/";
  // Whether a folder's real path is shorter than its spelling, and the names in a folder.
  static constexpr char kShortcut[] = "/@shortcut/";
  static constexpr char kListing[] = "/@listing/";

  CallView(const Tool& tool, const ToolCall& call, const CallFolders& folders, bool is_link,
           bool accepts_paths)
      : tool_(tool),
        call_(call),
        folders_(folders),
        is_link_(is_link),
        accepts_paths_(accepts_paths) {}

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

  const Tool& tool_;
  const ToolCall& call_;
  const CallFolders& folders_;
  const bool is_link_;
  const bool accepts_paths_;
  absl::flat_hash_map<std::string, std::vector<std::string>> search_folders_;
  absl::flat_hash_map<std::string, uint64_t> identities_;
};

// The variables whose folders are searched for programs, for shared libraries, and for gcc's specs.
inline constexpr absl::string_view kSearchVariables[] = {"PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH"};

}  // namespace cubind::agent
