#include "client/agent/programs/held_paths.h"

#include <algorithm>
#include <filesystem>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/os/file.h"
#include "base/text.h"

namespace cubind::agent {
namespace {

using Folder = CallFolders::Folder;

// The end of a file's name, from its last character that is unusual there.
absl::string_view LastWordOf(absl::string_view path) {
  size_t start = path.size();
  while (start > 0 && IsInFileName(path[start - 1])) --start;
  return path.substr(start);
}

class PathSearch {
 public:
  PathSearch(const CallFolders& folders, const std::vector<FileAccess>& accesses,
             const FolderMentions& mentions, const Products& products, const std::string& messages)
      : folders_(folders),
        accesses_(accesses),
        mentions_(mentions),
        products_(products),
        texts_(products.Texts()),
        shows_all_(products.is_opaque || products.asks_for_file_name ||
                   (!products.has_preprocessed_text && mentions.asks_for_file_name())) {
    texts_.emplace_back(messages);
  }

  void FindFolders();
  void FindWorkingDirectory();
  void FindFileName();
  void FindOutput();
  void FindNameOfLinked(const std::string& messages);
  void FindModuleId(bool is_object);
  void FindUnusedFolders();

  HeldPaths held;

 private:
  bool Shows(absl::string_view path) const;
  void FindRelativeFolders();

  const CallFolders& folders_;
  const std::vector<FileAccess>& accesses_;
  const FolderMentions& mentions_;
  const Products& products_;
  std::vector<absl::string_view> texts_;
  const bool shows_all_;
};

// Whether the result has the path, or one below it.
bool PathSearch::Shows(absl::string_view path) const {
  path = absl::StripSuffix(path, "/");
  if (shows_all_) return true;
  if (path.empty()) return products_.has_line_tables;
  for (const absl::string_view text : texts_) {
    for (size_t at = FindIn(text, path); at != text.npos; at = FindIn(text, path, at + 1)) {
      if (at + path.size() == text.size() || !IsInFileName(text[at + path.size()])) return true;
    }
  }
  return false;
}

void PathSearch::FindFolders() {
  for (const Folder& folder : folders_.folders()) {
    const bool is_absolute = absl::StartsWith(folder.spelling, "/");
    const std::string tidied = std::filesystem::path(folder.spelling).lexically_normal();
    if (is_absolute ? Shows(folder.spelling) || Shows(tidied) : shows_all_)
      held.shown.insert(folder.label());
    const std::string real = CallFolders::RealLabel(folder.label());
    const std::optional<std::string> name = folders_.NameOf(real);
    if (name && Shows(*name)) held.shown.insert(real);
  }
  FindRelativeFolders();
}

// A relative folder is too short a text to search for, and one that ".." leaves need not show. So
// the names of their files stand for them.
void PathSearch::FindRelativeFolders() {
  absl::flat_hash_map<absl::string_view, std::set<std::string>> labels;
  for (const FileAccess& access : accesses_) {
    if (access.kind != FileAccess::Kind::kRead || access.found.empty()) continue;
    for (const CallFolders::Reading& reading : folders_.Readings(access.path)) {
      if (absl::StartsWith(access.path, "/") &&
          (reading.folder->use == CallFolders::Use::kPrograms || !Mentions(reading.rest, "../")))
        continue;
      labels[LastWordOf(access.path)].insert(reading.folder->label());
    }
  }
  for (absl::string_view text : texts_) {
    while (!text.empty() && !labels.empty()) {
      const size_t size = std::ranges::find_if_not(text, IsInFileName) - text.begin();
      if (auto found = labels.extract(text.substr(0, size))) held.shown.merge(found.mapped());
      text.remove_prefix(std::min(size + 1, text.size()));
    }
  }
}

void PathSearch::FindWorkingDirectory() {
  if (Shows(folders_.NameOf(kWorkingDirectoryLabel).value_or("")) ||
      Shows(folders_.NameOf(kPwdLabel).value_or(""))) {
    held.shown.insert({kWorkingDirectoryLabel, kPwdLabel});
  }
}

void PathSearch::FindFileName() {
  if (Shows(FileNameOf(folders_.input()))) held.needed.insert(kFileNameLabel);
}

// A profile, for one, is named after the output: gcc looks for it, or has the program write it.
void PathSearch::FindOutput() {
  const absl::string_view output = FileNameOf(folders_.output());
  const std::string stem = absl::StrCat(output.substr(0, output.rfind('.')), ".");
  const auto is_named_after_it = [&](absl::string_view text, size_t at) {
    const absl::string_view rest = text.substr(at + stem.size());
    const absl::string_view suffix =
        rest.substr(0, std::ranges::find_if_not(rest, IsInFileName) - rest.begin());
    // gcc looks for a precompiled form of each file that it reads.
    const absl::string_view name =
        absl::StripSuffix(text.substr(at, stem.size() + suffix.size()), ".gch");
    return (at == 0 || text[at - 1] == '/' || text[at - 1] == '#') && suffix.size() > 1 &&
           absl::ascii_islower(suffix[0]) && absl::ascii_islower(suffix[1]) &&
           name != FileNameOf(folders_.input()) && !mentions_.IsIncluded(name);
  };
  std::vector<absl::string_view> texts = texts_;
  for (const FileAccess& access : accesses_) {
    if (access.kind != FileAccess::Kind::kResolve) texts.push_back(FileNameOf(access.path));
  }
  for (const absl::string_view text : texts) {
    for (size_t at = FindIn(text, stem); at != text.npos; at = FindIn(text, stem, at + 1)) {
      if (is_named_after_it(text, at)) held.needed.insert({kOutputLabel, kWorkingDirectoryLabel});
    }
  }
}

// A library with versions but no soname has its own name in it.
void PathSearch::FindNameOfLinked(const std::string& messages) {
  const absl::string_view name = FileNameOf(folders_.output());
  const auto has_name = [&](absl::string_view text) { return Mentions(text, name); };
  if (std::ranges::any_of(texts_, has_name)) held.needed.insert(kOutputNameLabel);
  if (has_name(messages)) held.needed.insert({kOutputLabel, kWorkingDirectoryLabel});
}

void PathSearch::FindModuleId(bool is_object) {
  const ModuleId& id = products_.id;
  if (id.reach == ModuleId::Reach::kInside) return;
  held.needed.insert(kFileNameLabel);
  // An id that ends in an external symbol meets its twin only where that symbol does too.
  const bool could_clash = id.reach == ModuleId::Reach::kLink &&
                           (id.is_random || (is_object && !products_.has_strong_symbol));
  (could_clash ? held.needed : held.shown).insert(kRealInputLabel);
  held.has_random_names = could_clash && id.is_random;
  if (held.has_random_names) held.needed.insert(kOutputLabel);
}

// A compiler looks at every include folder. A word at which it never looked was something else.
void PathSearch::FindUnusedFolders() {
  absl::flat_hash_set<const Folder*> used;
  for (const FileAccess& access : accesses_) {
    for (const auto& reading : folders_.Readings(access.path)) used.insert(reading.folder);
  }
  for (const Folder& folder : folders_.folders()) {
    if (!used.contains(&folder) && absl::StartsWith(folder.label(), "include")) {
      held.needed.insert(folder.label());
    }
  }
}

}  // namespace

HeldPaths FindHeldPaths(const CallFolders& folders, const std::vector<FileAccess>& accesses,
                        const FolderMentions& mentions, const Products& products,
                        const std::string& messages, const CallFiles& files) {
  PathSearch search(folders, accesses, mentions, products, messages);
  search.FindFolders();
  search.FindWorkingDirectory();
  search.FindFileName();
  search.FindOutput();
  if (files.is_link) search.FindNameOfLinked(messages);
  search.FindModuleId(files.is_object);
  search.FindUnusedFolders();
  HeldPaths held = std::move(search.held);

  // Host code can open a file by its name, and a debugger does.
  if ((files.is_object || products.has_debug_information) && !files.has_passing_folders)
    return held;
  for (std::set<std::string>* labels : {&held.shown, &held.needed}) {
    if (labels == &held.needed && held.has_random_names) continue;
    std::set<std::string> lenient;
    for (const std::string& label : *labels) lenient.insert(CallFolders::LenientLabel(label));
    *labels = std::move(lenient);
  }
  return held;
}

}  // namespace cubind::agent
