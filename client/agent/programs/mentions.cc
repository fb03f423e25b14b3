#include "client/agent/programs/mentions.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/os/file.h"
#include "base/text.h"
#include "client/service/files/include_scan.h"

namespace cubind::agent {
namespace {

absl::string_view LastPartOf(absl::string_view folder) {
  return FileNameOf(absl::StripSuffix(folder, "/"));
}

// Whether the text spells the folder, a path in it, or one above it that a macro or a script could
// go on from. A single step such as "/tmp" is too common to count as that.
bool LeadsTo(absl::string_view text, absl::string_view folder) {
  folder = absl::StripSuffix(folder, "/");
  const absl::string_view start = folder.substr(0, folder.find('/', folder.find('/', 1) + 1));
  for (size_t at = FindIn(text, start); at != text.npos; at = FindIn(text, start, at + 1)) {
    const absl::string_view rest = text.substr(at);
    const size_t size = std::ranges::mismatch(rest, folder).in1 - rest.begin();
    const bool is_whole_step =
        size == folder.size() || folder[size] == '/' || rest[size - 1] == '/';
    if (is_whole_step && (size == rest.size() || !IsInFileName(rest[size]))) return true;
  }
  return false;
}

}  // namespace

bool AsksAboutCpu(absl::string_view options) {
  return Mentions(options, "arch=native") || Mentions(options, "tune=native") ||
         Mentions(options, "cpu=native") || Mentions(options, "l1-cache-size=");
}

void FolderMentions::AddText(const std::string& path, absl::string_view text) {
  const std::vector<CallFolders::Reading> readings = folders_.Readings(path);
  const bool is_users =
      path == folders_.input() ||
      (!readings.empty() && readings.front().folder->use != CallFolders::Use::kPrograms);
  AddMacrosOf(text, is_users);
  AddValue(text);
  names_relative_paths_ |= Mentions(text, ".incbin") || Mentions(text, ".include ");
  has_computed_includes_ |= is_users && HasComputedInclude(text);
  for (const Include& include : ScanIncludes(text)) {
    for (const absl::string_view part : absl::StrSplit(include.name, '/')) parts_.emplace(part);
  }
  // For a name that comes from a macro.
  for (const CallFolders::Folder& folder : folders_.folders()) {
    const absl::string_view last = LastPartOf(folder.spelling);
    if (Mentions(text, absl::StrCat("\"", last, "/"))) parts_.emplace(last);
  }
}

void FolderMentions::AddWord(absl::string_view word) {
  AddMacrosOf(word, true);
  AddValue(word);
  words_.emplace_back(word);
  for (const absl::string_view part : absl::StrSplit(word, absl::ByAnyChar("/=,:\"<> "))) {
    parts_.emplace(part);
  }
}

void FolderMentions::AddValue(absl::string_view value) {
  asks_about_cpu_ |= Mentions(value, "=native") && AsksAboutCpu(value);
  for (const CallFolders::Folder& folder : folders_.folders()) {
    for (const std::string* prefix : {&folder.spelling, &folder.real}) {
      if (absl::StartsWith(*prefix, "/") && !prefixes_.contains(*prefix) &&
          LeadsTo(value, *prefix)) {
        prefixes_.insert(*prefix);
      }
    }
  }
}

void FolderMentions::AddMacrosOf(absl::string_view text, bool is_users) {
  const bool has_file_name = Mentions(text, "_FILE__") || Mentions(text, "__builtin_FILE") ||
                             Mentions(text, "source_location");
  has_file_name_anywhere_ |= has_file_name;
  asks_for_file_name_ |= is_users && has_file_name;
  asks_for_timestamp_ |= Mentions(text, "__TIMESTAMP__");
  asks_for_date_or_time_ |= Mentions(text, "__TIME__") || Mentions(text, "__DATE__");
}

bool FolderMentions::IsNamedOutright(const std::string& path,
                                     const CallFolders::Reading& reading) const {
  // Macros can put a path together from any pieces.
  if (has_computed_includes_ && reading.folder->use != CallFolders::Use::kPrograms &&
      !reading.rest.empty() && !IsIncluded(FileNameOf(path))) {
    return true;
  }
  if (absl::StartsWith(path, "/")) return prefixes_.contains(reading.prefix());
  // A relative path may have started from the working directory.
  const absl::string_view start = absl::StripPrefix(path, "./");
  const bool starts_with_dot = start.size() != path.size();
  return names_relative_paths_ || std::ranges::any_of(words_, [&](const std::string& word) {
           return Mentions(word, start.substr(0, start.find('/'))) ||
                  (starts_with_dot && (absl::EndsWith(word, ".") || Mentions(word, "./") ||
                                       Mentions(word, ".,") || Mentions(word, ". ")));
         });
}

std::vector<std::string> FolderMentions::PathsFor(const std::string& path) const {
  const std::vector<CallFolders::Reading> readings = folders_.Readings(path);
  if (readings.empty()) return {path};
  const CallFolders::Reading& inner = readings.front();
  const bool is_of_programs = inner.folder->use == CallFolders::Use::kPrograms;
  std::vector<std::string> paths;
  for (const CallFolders::Reading& reading : readings) {
    const bool is_also_of_programs = reading.folder->use == CallFolders::Use::kPrograms;
    const bool may_lead_there =
        reading.prefix() == inner.prefix() ||
        (is_also_of_programs ? inner.folder->use == CallFolders::Use::kSystemHeaders
                             : parts_.contains(LastPartOf(inner.prefix())) && !is_of_programs);
    if (may_lead_there) paths.push_back(reading.VirtualPath());
  }
  if (IsNamedOutright(path, inner)) paths.push_back(path);
  return paths;
}

}  // namespace cubind::agent
