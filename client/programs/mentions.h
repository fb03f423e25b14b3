#pragma once

#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/string_view.h"
#include "client/programs/call_folders.h"

namespace cubind::programs {

// What the texts that a tool read, and its options, say of a call's folders.
//
// The kernel shows a path, and not how the tool came to it. One in an include folder usually came
// from that option, and moves with it; but a text may have named it outright, or from an outer
// folder. Where that is possible, the manifest holds the path in both readings.
class Mentions {
 public:
  explicit Mentions(const CallFolders& folders) : folders_(folders) {}

  void AddText(absl::string_view text);
  // An option or a variable that is in the key as it stands.
  void AddWord(absl::string_view word);

  // The paths for a manifest that stand for one which the tool used.
  std::vector<std::string> PathsFor(const std::string& path) const;

  bool IsIncluded(absl::string_view file_name) const { return parts_.contains(file_name); }
  bool uses_clock() const { return uses_clock_; }
  // Those that scripts among the texts may read.
  const std::set<std::string>& variables() const { return variables_; }

 private:
  void AddVariablesOf(absl::string_view script);
  bool IsNamedOutright(const std::string& path, const CallFolders::Reading& reading) const;

  const CallFolders& folders_;
  std::vector<std::string> words_;
  // The absolute prefixes of folders that occur in a text or a word.
  absl::flat_hash_set<std::string> prefixes_;
  // Each part of the names of included files, and of paths in words.
  absl::flat_hash_set<std::string> parts_;
  std::set<std::string> variables_;
  bool uses_clock_ = false;
  bool has_assembler_includes_ = false;
};

}  // namespace cubind::programs
