#include "client/programs/mentions.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/os/file.h"
#include "client/files/include_scan.h"

namespace cubind::programs {
namespace {

// Several times faster than std::string_view's search, where the first character is common.
bool Has(absl::string_view text, absl::string_view part) {
  return memmem(text.data(), text.size(), part.data(), part.size()) != nullptr;
}

absl::string_view LastPartOf(absl::string_view folder) {
  return FileNameOf(absl::StripSuffix(folder, "/"));
}

bool UsesClock(absl::string_view text) {
  return Has(text, "__TIME__") || Has(text, "__DATE__") || Has(text, "__TIMESTAMP__");
}

}  // namespace

void Mentions::AddText(absl::string_view text) {
  uses_clock_ |= UsesClock(text);
  has_assembler_includes_ |= Has(text, ".incbin") || Has(text, ".include ");
  if (absl::StartsWith(text, "#!")) AddVariablesOf(text);
  for (const Include& include : ScanIncludes(text)) {
    for (const absl::string_view part : absl::StrSplit(include.name, '/')) parts_.emplace(part);
  }
  for (const CallFolders::Folder& folder : folders_.folders()) {
    for (const std::string* prefix : {&folder.spelling, &folder.real}) {
      if (absl::StartsWith(*prefix, "/") && Has(text, *prefix)) prefixes_.insert(*prefix);
    }
    // For a name that comes from a macro.
    const absl::string_view last = LastPartOf(folder.spelling);
    if (Has(text, absl::StrCat("\"", last, "/"))) parts_.emplace(last);
  }
}

void Mentions::AddWord(absl::string_view word) {
  uses_clock_ |= UsesClock(word);
  words_.emplace_back(word);
  for (const absl::string_view part : absl::StrSplit(word, absl::ByAnyChar("/=,:\"<> "))) {
    parts_.emplace(part);
  }
  for (const CallFolders::Folder& folder : folders_.folders()) {
    for (const std::string* prefix : {&folder.spelling, &folder.real}) {
      if (absl::StartsWith(*prefix, "/") && Has(word, absl::StripSuffix(*prefix, "/"))) {
        prefixes_.insert(*prefix);
      }
    }
  }
}

void Mentions::AddVariablesOf(absl::string_view script) {
  for (size_t at = script.find('$'); at != script.npos; at = script.find('$', at + 1)) {
    const absl::string_view rest = absl::StripPrefix(script.substr(at + 1), "{");
    const auto* end =
        std::ranges::find_if(rest, [](char c) { return !absl::ascii_isalnum(c) && c != '_'; });
    const std::string name(rest.begin(), end);
    // What a search of PATH finds is in the manifest already.
    if (!name.empty() && !absl::ascii_isdigit(name[0]) && name != "PATH") variables_.insert(name);
  }
}

bool Mentions::IsNamedOutright(const std::string& path, const CallFolders::Reading& reading) const {
  if (absl::StartsWith(path, "/")) return prefixes_.contains(reading.prefix());
  // A relative path may have started from the working directory.
  const absl::string_view start = absl::StripPrefix(path, "./");
  const bool starts_with_dot = start.size() != path.size();
  return has_assembler_includes_ || std::ranges::any_of(words_, [&](const std::string& word) {
           return Has(word, start.substr(0, start.find('/'))) ||
                  (starts_with_dot && (absl::EndsWith(word, ".") || Has(word, "./") ||
                                       Has(word, ".,") || Has(word, ". ")));
         });
}

std::vector<std::string> Mentions::PathsFor(const std::string& path) const {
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

}  // namespace cubind::programs
