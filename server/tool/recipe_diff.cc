#include "server/tool/recipe_diff.h"

#include <algorithm>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/cuda/options.h"
#include "base/manifest/held_names.h"
#include "base/manifest/path_condition.h"
#include "cache/keys.h"

namespace cubind {
namespace {

constexpr absl::string_view kVariablePath = "/@variable/";
// A manifest with this has every variable that was set.
constexpr absl::string_view kEnvironmentPath = "/@environment";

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

NamedValues VariablesOf(const records::Manifest& manifest) {
  NamedValues variables;
  for (const records::File& file : manifest.files()) {
    if (absl::StartsWith(file.path(), kVariablePath) && file.kind() != v1::FILE_KIND_MISSING) {
      variables[file.path()] = file.digest();
    }
  }
  return variables;
}

// A path that only one compile looked at follows from another difference, and is left out.
void DiffFiles(const records::Manifest& before, const records::Manifest& after,
               Differences& found) {
  absl::flat_hash_map<std::string, const records::File*> old_files;
  for (const records::File& file : before.files()) old_files[file.path()] = &file;
  for (const records::File& file : after.files()) {
    const auto place = old_files.find(file.path());
    if (place == old_files.end()) continue;
    const records::File& old = *place->second;
    const bool is_variable = absl::StartsWith(file.path(), kVariablePath);
    if (file.path() == kEnvironmentPath) {
      found.CompareContents(VariablesOf(before), VariablesOf(after));
    } else if (old.kind() == v1::FILE_KIND_MISSING && file.kind() != v1::FILE_KIND_MISSING) {
      found.Add(file.path() + (is_variable ? " added" : " is new"));
    } else if (old.kind() != v1::FILE_KIND_MISSING && file.kind() == v1::FILE_KIND_MISSING) {
      found.Add(file.path() + (is_variable ? " removed" : " is gone"));
    } else if (old.kind() != file.kind() ||
               (old.read() && file.read() && old.digest() != file.digest())) {
      found.Add(file.path() + " changed");
    }
  }
}

bool HoldsNames(const records::Manifest& manifest) {
  return std::ranges::any_of(manifest.files(), [](const records::File& file) {
    return PathCondition::FromPath(file.path()).has_value();
  });
}

// Returns whether the results hold different names for one folder.
bool DiffHeldPaths(const records::Manifest& before, const records::Manifest& after,
                   Differences& found) {
  NamedValues names;
  for (const records::File& file : after.files()) {
    if (const auto held = PathCondition::FromPath(file.path())) names[held->label] = held->name;
  }
  const auto shown = [](const std::string& name) { return name.empty() ? "./" : name; };
  std::set<std::string> changes;
  for (const records::File& file : before.files()) {
    const std::optional<PathCondition> held = PathCondition::FromPath(file.path());
    const auto now = held ? names.find(held->label) : names.end();
    if (!held || now == names.end() || now->second == held->name) continue;
    if (held->label == kUnitLabel) {
      found.Add("a source in another place, whose symbols must have names of their own");
    } else {
      changes.insert((found.may_quote() ? shown(held->name) + " → " : "") + shown(now->second));
    }
  }
  if (changes.empty()) return false;
  found.Add("the result holds a path that differs: " + absl::StrJoin(changes, ", "));
  return true;
}

void DiffTasks(const Tool& tool, const records::Task& before, const records::Task& after,
               Differences& found) {
  // A compile's version also goes by whether it gives LTO-IR.
  if (before.key_version() != after.key_version() &&
      (tool.runs_on_client() || before.key_version() < kKeyVersion ||
       SettingsOf(before) == SettingsOf(after))) {
    if (tool.runs_on_client()) {
      // Its terms have another form, so to compare them would say nothing.
      return found.Add("an earlier cubind stored it, whose results of this tool are not served");
    }
    found.Add("an earlier cubind built it, whose results are not served; see `cubind warm`");
  }
  if (before.library() != after.library()) {
    const bool same_version = before.library_version() == after.library_version();
    found.Add(absl::StrCat(
        "another toolchain (",
        same_version ? "another build of CUDA " : "CUDA " + before.library_version() + " → ",
        after.library_version(), ")"));
  }
  if (before.target() != after.target()) {
    found.Add(absl::StrCat("target ", before.target(), " → ", after.target()));
  }
  if (!tool.runs_on_client()) found.CompareSettings(SettingsOf(before), SettingsOf(after));
  tool.Compare(before, after, found);
  if (tool.KeyOf(before, "") != tool.KeyOf(after, "")) {
    found.SetLastResort("the options or inputs came in another order");
  }
}

}  // namespace

void CompareRecipes(const Tool& tool, const records::Recipe& before, const records::Recipe& after,
                    Differences& found) {
  DiffTasks(tool, before.task(), after.task(), found);
  DiffFiles(before.client_files(), after.client_files(), found);
  if (before.task().library() == after.task().library()) {
    DiffFiles(before.toolkit_files(), after.toolkit_files(), found);
  }
  size_t paths = DiffHeldPaths(before.client_files(), after.client_files(), found) ? 1 : 0;
  paths += DiffHeldPaths(before.toolkit_files(), after.toolkit_files(), found) ? 1 : 0;
  if (paths > 0 && found.size() == paths &&
      tool.KeyOf(before.task(), "") == tool.KeyOf(after.task(), "")) {
    found.AppendToLast("; with --accept paths it would have been a hit");
  }
  if (before.real_names().empty() && !after.real_names().empty() &&
      HoldsNames(after.client_files())) {
    found.SetLastResort("an earlier cubind built it under other names, so it is not served");
  }
  if (ManifestDigest(before.client_files()) != ManifestDigest(after.client_files())) {
    found.SetLastResort("other paths are one and the same file (a link or a copy)");
  }
}

}  // namespace cubind
