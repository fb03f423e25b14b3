#include "server/tool/recipe_diff.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/cuda/options.h"
#include "base/manifest/held_names.h"
#include "base/manifest/path_condition.h"
#include "base/manifest/virtual_path.h"
#include "base/os/file.h"
#include "cache/keys.h"

namespace cubind {
namespace {

using Lines = std::vector<std::string>;

// Each option by its name, with its value: -DTILE=16 is "-DTILE" and "16".
NamedValues SettingsOf(const records::Task& task) {
  NamedValues settings;
  for (const Option& option : OptionsOf(task)) {
    if (option.kind == Option::Kind::kIncludeFolder) {
      settings["-I " + option.value];
      continue;
    }
    const std::string text = option.kind == Option::Kind::kDefine
                                 ? "-D" + option.value
                                 : absl::StrJoin(option.words, " ");
    const std::pair<std::string, std::string> setting =
        absl::StrSplit(text, absl::MaxSplits('=', 1));
    settings[setting.first] = setting.second;
  }
  return settings;
}

// Adds "X added", "X removed", and for other values what `describe_change` says.
template <typename Describe>
void DiffSettings(const NamedValues& before, const NamedValues& after, Lines& lines,
                  Describe describe_change) {
  for (const auto& [name, value] : after) {
    const auto old = before.find(name);
    if (old == before.end()) {
      lines.push_back(name + " added");
    } else if (old->second != value) {
      lines.push_back(name + " " + describe_change(old->second, value));
    }
  }
  for (const auto& [name, value] : before) {
    if (!after.contains(name)) lines.push_back(name + " removed");
  }
}

std::string Arrow(const std::string& before, const std::string& after) {
  return absl::StrCat(before.empty() ? "(no value)" : before, " → ",
                      after.empty() ? "(no value)" : after);
}

// A path that only one compile looked at follows from another difference, and is left out.
void DiffFiles(const records::Manifest& before, const records::Manifest& after, Lines& lines) {
  absl::flat_hash_map<std::string, const records::File*> old_files;
  for (const records::File& file : before.files()) old_files[file.path()] = &file;
  for (const records::File& file : after.files()) {
    const auto found = old_files.find(file.path());
    if (found == old_files.end()) continue;
    const records::File& old = *found->second;
    if (old.kind() == v1::FILE_KIND_MISSING && file.kind() != v1::FILE_KIND_MISSING) {
      lines.push_back(file.path() + " is new");
    } else if (old.kind() != v1::FILE_KIND_MISSING && file.kind() == v1::FILE_KIND_MISSING) {
      lines.push_back(file.path() + " is gone");
    } else if (old.kind() != file.kind() ||
               (old.read() && file.read() && old.digest() != file.digest())) {
      lines.push_back(file.path() + " changed");
    }
  }
}

bool HoldsNames(const records::Manifest& manifest) {
  return std::ranges::any_of(manifest.files(), [](const records::File& file) {
    return PathCondition::FromPath(file.path()).has_value();
  });
}

// Returns whether the results hold different names for one folder.
bool DiffHeldPaths(const records::Manifest& before, const records::Manifest& after, Lines& lines) {
  NamedValues names;
  for (const records::File& file : after.files()) {
    if (const auto held = PathCondition::FromPath(file.path())) names[held->label] = held->name;
  }
  std::set<std::string> changes;
  for (const records::File& file : before.files()) {
    const std::optional<PathCondition> held = PathCondition::FromPath(file.path());
    const auto now = held ? names.find(held->label) : names.end();
    if (!held || now == names.end() || now->second == held->name) continue;
    if (held->label == kUnitLabel) {
      lines.emplace_back("a source in another place, whose symbols must have names of their own");
    } else {
      changes.insert(Arrow(held->name, now->second));
    }
  }
  if (changes.empty()) return false;
  lines.push_back("the result holds a path that differs: " + absl::StrJoin(changes, ", "));
  return true;
}

void DiffTasks(const Tool& tool, const records::Task& before, const records::Task& after,
               Lines& lines) {
  // A compile's version also goes by whether it gives LTO-IR.
  if (before.key_version() != after.key_version() &&
      (tool.runs_on_client() || before.key_version() < kKeyVersion ||
       SettingsOf(before) == SettingsOf(after))) {
    if (tool.runs_on_client()) {
      // Its terms have another form, so to compare them would say nothing.
      lines.emplace_back("an earlier cubind stored it, whose results of this tool are not served");
      return;
    }
    lines.emplace_back(
        "an earlier cubind built it, whose results are not served; see `cubind warm`");
  }
  if (before.library() != after.library()) {
    const bool same_version = before.library_version() == after.library_version();
    lines.push_back(
        absl::StrCat("another toolchain (", same_version ? "another build of CUDA " : "CUDA ",
                     same_version ? after.library_version()
                                  : Arrow(before.library_version(), after.library_version()),
                     ")"));
  }
  if (before.target() != after.target())
    lines.push_back("target " + Arrow(before.target(), after.target()));
  DiffSettings(SettingsOf(before), SettingsOf(after), lines, Arrow);
  std::ranges::move(tool.Differences(before, after), std::back_inserter(lines));
  if (lines.empty() && tool.KeyOf(before, "") != tool.KeyOf(after, "")) {
    lines.emplace_back("the options or inputs came in another order");
  }
}

}  // namespace

void DiffContents(const NamedValues& before, const NamedValues& after, Lines& lines) {
  DiffSettings(before, after, lines,
               [](const auto&, const auto&) { return std::string("changed"); });
}

Lines Differences(const Tool& tool, const records::Recipe& before, const records::Recipe& after) {
  Lines lines;
  DiffTasks(tool, before.task(), after.task(), lines);
  DiffFiles(before.client_files(), after.client_files(), lines);
  if (before.task().library() == after.task().library()) {
    DiffFiles(before.toolkit_files(), after.toolkit_files(), lines);
  }
  size_t paths = DiffHeldPaths(before.client_files(), after.client_files(), lines) ? 1 : 0;
  paths += DiffHeldPaths(before.toolkit_files(), after.toolkit_files(), lines) ? 1 : 0;
  if (paths > 0 && lines.size() == paths) {
    lines.back() += "; with --accept paths it would have been a hit";
  }
  if (lines.empty() && before.real_names().empty() && HoldsNames(after.client_files())) {
    lines.emplace_back("an earlier cubind built it under other names, so it is not served");
  }
  if (lines.empty() &&
      ManifestDigest(before.client_files()) != ManifestDigest(after.client_files())) {
    lines.emplace_back("other paths are one and the same file (a link or a copy)");
  }
  for (std::string& line : lines) line = WithShortVirtualFolders(line);
  return lines;
}

}  // namespace cubind
