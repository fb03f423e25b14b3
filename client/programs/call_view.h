#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/manifest/digest_memo.h"
#include "base/manifest/manifest.h"
#include "client/programs/call_folders.h"

namespace cubind::programs {

// Says what one caller has at the paths of a manifest. Beside those of files, there are paths for
// the other things that a tool can depend on. Not thread-safe.
class CallView {
 public:
  CallView(const ToolCall& call, const CallFolders& folders, DigestMemo& memo)
      : call_(call), folders_(folders), memo_(memo) {}

  // The path of a variable's value.
  static std::string PathOfVariable(absl::string_view name);
  // The path of the name by which the tool was called.
  static std::string PathOfToolName();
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
  FileState LookAtFile(const std::string& path, bool read);
  FileState StateOfText(absl::string_view path, absl::string_view text);

  const ToolCall& call_;
  const CallFolders& folders_;
  DigestMemo& memo_;
  absl::flat_hash_map<std::string, std::vector<std::string>> search_folders_;
  absl::flat_hash_map<std::string, uint64_t> identities_;
};

// The variables whose folders are searched for programs, for shared libraries, and for gcc's specs.
inline constexpr absl::string_view kSearchVariables[] = {"PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH"};

}  // namespace cubind::programs
