#include "server/caller/path_terms.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/cuda/options.h"
#include "base/manifest/held_names.h"
#include "base/manifest/virtual_path.h"
#include "base/os/file.h"
#include "base/text.h"
#include "server/tool/earlier_results.h"
#include "server/tool/source_text.h"

namespace cubind {
namespace {

using Folder = RealPaths::Folder;

// Says whether the names of headers in some texts could lead down a path.
class IncludeNames {
 public:
  explicit IncludeNames(absl::Span<const absl::string_view> texts) : texts_(texts) {}

  bool MayLeadThrough(absl::string_view path) {
    std::vector<absl::string_view> names = absl::StrSplit(path, '/', absl::SkipEmpty());
    // A long name is the quickest to search for, and the least likely to be there.
    std::ranges::stable_sort(names, std::greater(), &absl::string_view::size);
    return std::ranges::all_of(names, [&](absl::string_view name) {
      return Has(std::string(name)) && (Has(absl::StrCat(name, "/")) || AreComputed());
    });
  }

 private:
  bool Has(const std::string& word) {
    const auto [known, is_new] = words_.try_emplace(word);
    if (is_new) {
      known->second = std::ranges::any_of(
          texts_, [&](absl::string_view text) { return FindWord(text, word) != text.npos; });
    }
    return known->second;
  }

  bool AreComputed() {
    if (!are_computed_) are_computed_ = std::ranges::any_of(texts_, HasComputedInclude);
    return *are_computed_;
  }

  const absl::Span<const absl::string_view> texts_;
  std::map<std::string, bool> words_;
  std::optional<bool> are_computed_;
};

// Whether a relative name is searched for in the working directory itself.
bool SearchesWorkingDirectory(const records::Task& task) {
  return !IsAbsolute(task.compile().name()) || !task.compile().headers().empty() ||
         std::ranges::any_of(OptionsOf(task), [](const Option& option) {
           return (option.kind == Option::Kind::kPreInclude ||
                   option.kind == Option::Kind::kIncludeFolder) &&
                  !IsAbsolute(option.value);
         });
}

// NVRTC takes two files for one if their paths are equal with ".." collapsed as text.
bool HasNamesakes(const RealPaths& paths, const records::Manifest& manifest) {
  std::vector<std::pair<std::string, uint64_t>> files;
  for (const records::File& file : manifest.files()) {
    if (file.kind() != v1::FILE_KIND_REGULAR) continue;
    files.emplace_back(paths.RealOf(file.path()), file.identity());
  }
  const auto climbs = [](const auto& file) { return absl::StrContains(file.first, ".."); };
  if (std::ranges::none_of(files, climbs)) return false;
  const std::filesystem::path here = paths.working_directory();
  std::map<std::string, uint64_t> identities;
  return std::ranges::any_of(files, [&](const auto& file) {
    const std::string text = (here / file.first).lexically_normal();
    return identities.try_emplace(text, file.second).first->second != file.second;
  });
}

// As NVRTC writes it in a symbol.
std::string AsIdentifier(absl::string_view name) {
  std::string identifier(name);
  std::ranges::replace_if(
      identifier, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return identifier;
}

// The labels of the folders that the result may hold.
std::set<std::string> HeldFolders(const RealPaths& paths, const records::Recipe& recipe,
                                  const NameTraces& traces, bool holds_all) {
  // Most results have no folder, which one search for each shows.
  std::set<const Folder*> candidates;
  for (const Folder& folder : paths.folders()) {
    if (holds_all || folder.prefix.empty() || traces.Shows(folder.prefix)) {
      candidates.insert(&folder);
    }
  }
  std::set<std::string> labels;
  const auto consider = [&](const std::string& path) {
    const Folder* folder = paths.FolderOfVirtual(path);
    if (candidates.contains(folder) && (holds_all || traces.Shows(paths.RealOf(path)))) {
      labels.insert(folder->label);
      candidates.erase(folder);
    }
  };
  consider(recipe.task().compile().name());
  for (const records::Manifest* manifest : {&recipe.client_files(), &recipe.toolkit_files()}) {
    for (const records::File& file : manifest->files()) {
      if (file.kind() == v1::FILE_KIND_REGULAR) consider(file.path());
    }
  }
  return labels;
}

}  // namespace

std::vector<Alias> AliasesOf(const RealPaths& paths, const records::Recipe& recipe,
                             absl::Span<const absl::string_view> texts) {
  const auto is_searched = [&](const Folder& folder) {
    const std::string start = folder.virtual_name + "/";
    return std::ranges::any_of(recipe.client_files().files(), [&](const records::File& file) {
      return absl::StartsWith(file.path(), start) && file.path() != recipe.task().compile().name();
    });
  };
  IncludeNames names(texts);
  std::vector<Alias> aliases;
  for (const Folder& inner : paths.folders()) {
    if (!is_searched(inner)) continue;
    const auto consider = [&](absl::string_view outer, absl::string_view way) {
      if (!names.MayLeadThrough(way)) return;
      aliases.push_back({inner.virtual_name + "/.", absl::StrCat(outer, way, ".")});
    };
    const absl::string_view prefix = inner.prefix;
    for (const Folder& outer : paths.folders()) {
      // The working directory is only where the others start from, unless a name is sought there.
      if (outer.label == kWorkingDirectoryLabel && !SearchesWorkingDirectory(recipe.task()))
        continue;
      if (outer.label != inner.label && !outer.is_toolkit() &&
          absl::StartsWith(prefix, outer.prefix) &&
          IsAbsolute(prefix) == IsAbsolute(outer.prefix)) {
        consider(outer.virtual_name + "/", prefix.substr(outer.prefix.size()));
      }
    }
    if (IsAbsolute(prefix) || SearchesWorkingDirectory(recipe.task())) consider("", prefix);
  }
  return aliases;
}

HeldNames HeldNamesOf(const Job& job, const RealPaths& paths, const records::Recipe& recipe,
                      absl::Span<const Alias> aliases, const NameTraces& traces) {
  const bool has_lines = HasOption(OptionsOf(job.task), Option::Kind::kDebug);
  const bool holds_all = has_lines || traces.MayHideFileNames();
  std::set<std::string> labels = HeldFolders(paths, recipe, traces, holds_all);
  for (const Alias& alias : aliases) {
    const Folder* outer = paths.FolderOfVirtual(alias.outer);
    const Folder* inner = paths.FolderOfVirtual(alias.inner);
    if (outer != nullptr && (inner == nullptr ? holds_all : labels.contains(inner->label))) {
      labels.insert(outer->label);
    }
  }
  if (has_lines) labels.insert(kWorkingDirectoryLabel);
  const absl::string_view file_name = FileNameOf(paths.program());
  if (file_name != FileNameOf(job.task.compile().name()) && traces.Shows(AsIdentifier(file_name))) {
    labels.insert(kFileNameLabel);
  }
  const bool may_clash = traces.MayClash(job.seed);
  if (may_clash || HasNamesakes(paths, recipe.client_files())) labels.insert(kUnitLabel);

  HeldNames held{.may_clash = may_clash};
  for (const std::string& label : labels) {
    if (const v1::RealName* real = paths.NameOf(label)) {
      held.of_client.push_back({label, real->held()});
    }
  }
  for (size_t i = 0; i < job.task.compile().toolkit_folders(); ++i) {
    const Folder* folder = paths.FolderOfVirtual(ToolkitHeaders::VirtualFolderAt(i));
    if (folder != nullptr && labels.contains(folder->label)) {
      held.of_toolkit.push_back({folder->label, job.toolchain->headers.folders[i]});
    }
  }
  held.is_virtual =
      paths.names().empty() && HasVirtualFolders(job.task) &&
      (holds_all || may_clash || traces.Shows("/@/@") ||
       (absl::StartsWith(file_name, "00000000") && traces.Shows(AsIdentifier(file_name))));
  return held;
}

}  // namespace cubind
