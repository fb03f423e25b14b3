#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/string_view.h"
#include "client/agent/programs/call_folders.h"

namespace cubind::agent {

// What the texts that a tool read, and its options, say of a call's folders.
//
// The kernel shows a path, and not how the tool came to it. One in an include folder usually came
// from that option, and moves with it; but a text may have named it outright, or from an outer
// folder. Where that is possible, the manifest holds the path in both readings.
class FolderMentions {
 public:
  explicit FolderMentions(const CallFolders& folders, bool is_link = false)
      : folders_(folders), names_relative_paths_(is_link) {}

  void AddText(const std::string& path, absl::string_view text);
  // An option or a variable that is in the key as it stands.
  void AddWord(absl::string_view word);
  // The value of a variable that a step could read.
  void AddValue(absl::string_view value);

  // The paths for a manifest that stand for one which the tool used.
  std::vector<std::string> PathsFor(const std::string& path) const;

  bool IsIncluded(absl::string_view file_name) const { return parts_.contains(file_name); }

  // Each is true of a comment too, so they are for compiles that leave no preprocessed text.
  bool asks_for_file_name() const { return asks_for_file_name_; }
  // The same, also for the system's headers.
  bool has_file_name_anywhere() const { return has_file_name_anywhere_; }
  bool asks_for_timestamp() const { return asks_for_timestamp_; }
  bool asks_for_date_or_time() const { return asks_for_date_or_time_; }
  // As with -march=native.
  bool asks_about_cpu() const { return asks_about_cpu_; }

 private:
  void AddMacrosOf(absl::string_view text, bool is_users);
  bool IsNamedOutright(const std::string& path, const CallFolders::Reading& reading) const;

  const CallFolders& folders_;
  std::vector<std::string> words_;
  // The absolute prefixes of folders that a text or a word leads to.
  absl::flat_hash_set<std::string> prefixes_;
  // Each part of the names of included files, and of paths in words.
  absl::flat_hash_set<std::string> parts_;
  // An assembler or a linker may have looked for a file in the working directory.
  bool names_relative_paths_;
  bool has_computed_includes_ = false;
  bool asks_for_file_name_ = false;
  bool has_file_name_anywhere_ = false;
  bool asks_for_timestamp_ = false;
  bool asks_for_date_or_time_ = false;
  bool asks_about_cpu_ = false;
};

// Whether an option has a compiler ask about this CPU, or is what GCC's driver makes of that.
bool AsksAboutCpu(absl::string_view options);

}  // namespace cubind::agent
