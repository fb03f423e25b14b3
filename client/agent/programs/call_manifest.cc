#include "client/agent/programs/call_manifest.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/manifest/path_condition.h"
#include "base/manifest/virtual_path.h"
#include "base/os/file.h"
#include "base/status.h"
#include "base/text.h"
#include "client/agent/programs/library_digest.h"
#include "client/agent/programs/mentions.h"
#include "client/agent/programs/preprocess.h"
#include "client/agent/programs/tool_environment.h"
#include "client/service/files/observation.h"

namespace cubind::agent {
namespace {

using enum FileAccess::Kind;

// These differ between machines with the same compilers, and do not reach the code. The libraries
// that the loader's cache leads to are in the manifest themselves.
bool IsIgnored(absl::string_view path) {
  for (const char* start :
       {"/etc/ld.so.cache", "/etc/localtime", "/usr/share/zoneinfo/", "/etc/passwd",
        "/etc/nsswitch.conf", "/usr/lib/locale/", "/usr/share/locale"}) {
    if (absl::StartsWith(path, start)) return true;
  }
  return absl::StrContains(path, "/gconv/gconv-modules");
}

// Nothing for a program, a library, or a file that cannot be read.
std::optional<std::string> TextOf(const std::string& path) {
  char start[4] = {};
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (read(fd.get(), start, sizeof start) < 0) return {};
  const absl::string_view magic(start, sizeof start);
  if (magic == "\177ELF" || magic == "!<ar") return {};
  return ReadWholeFile(path);
}

class ManifestMaker {
 public:
  ManifestMaker(const ObservedRun& run, CallView& view)
      : run_(run),
        accesses_(run.report.accesses),
        view_(view),
        mentions_(run.folders, run.command.is_link),
        real_input_(run.folders.Spell(kInputName, true).value_or("")) {}

  absl::StatusOr<RunManifest> Make();

 private:
  absl::Status ReadTexts();
  void AddVariables();
  bool UsesClock(const Products& products) const;
  void AddWhatMessagesDependOn();
  void AddTimesOfTwins();
  void AddHeldPaths(const HeldPaths& held);
  void AddAccess(const FileAccess& access);
  bool IsOnlyWhereToSearch(const std::string& path);
  void AddSearches();
  void AddResolution(const FileAccess& access);
  void Add(const std::string& path, bool read);

  const ObservedRun& run_;
  const std::vector<FileAccess>& accesses_;
  CallView& view_;
  FolderMentions mentions_;
  const std::string real_input_;
  bool has_script_ = false;
  // Every path that the tool used, as it spelled it.
  std::set<std::string> used_;
  // The headers that may have `#pragma once`, by their text.
  std::map<size_t, std::vector<std::string>> twins_;
  // Whether each is read.
  std::map<std::string, bool> paths_;
};

absl::StatusOr<RunManifest> ManifestMaker::Make() {
  for (const std::string& word : run_.words) mentions_.AddWord(word);
  AddVariables();
  CUBIND_RETURN_IF_ERROR(ReadTexts());
  // gcc and clang leave no preprocessed text, which alone shows whether __FILE__ was used.
  const bool needs_text = run_.tool.reads_as_gcc && mentions_.has_file_name_anywhere();
  const std::string preprocessed = needs_text ? Preprocess(run_.call, run_.command) : "";
  Products products = Products::Of(run_.report, run_.command.is_object, preprocessed);
  products.asks_for_file_name |= needs_text && preprocessed.empty();
  if (UsesClock(products))
    return absl::FailedPreconditionError("code that uses __TIME__ or __DATE__");
  for (const FileAccess& access : accesses_) AddAccess(access);
  AddSearches();
  for (const FileAccess& access : accesses_) {
    if (access.kind == kResolve) AddResolution(access);
  }
  for (const std::string& path : run_.other_paths) paths_[path] = true;
  const auto asks_about_cpu = [](const ToolStep& step) {
    return std::ranges::any_of(step.arguments, AsksAboutCpu);
  };
  if (mentions_.asks_about_cpu() || std::ranges::any_of(run_.report.steps, asks_about_cpu)) {
    paths_[CallView::kCpu] = true;
  }
  AddWhatMessagesDependOn();
  AddTimesOfTwins();
  RunManifest manifest{.held = FindHeldPaths(run_.folders, accesses_, mentions_, products,
                                             run_.messages, run_.command)};
  AddHeldPaths(manifest.held);

  for (const auto& [path, read] : paths_) {
    FileState state = view_.Look(path, read);
    if (!read) state.digest.reset();
    if (read && state.kind == FileKind::kUnreadable) {
      return absl::FailedPreconditionError("an input that is not a readable file; it is " + path);
    }
    manifest.files.push_back(ObservationOf(path, state));
  }
  // Last, so that the digests too are of what the tool saw.
  for (const FileAccess& access : accesses_) {
    if (!IsIgnored(access.path) && !access.IsCurrent(FromCaller(run_.call, access.path))) {
      return absl::AbortedError("a file changed during the compile; it is " + access.path);
    }
  }
  return manifest;
}

absl::Status ManifestMaker::ReadTexts() {
  std::set<uint64_t> seen;
  for (const FileAccess& access : accesses_) {
    if (absl::StartsWith(access.path, kVirtualPrefix)) {
      return absl::FailedPreconditionError("a path that starts with /@");
    }
    if ((access.kind != kRead && access.kind != kRun) || access.found.empty()) continue;
    const FileState state = view_.Look(access.path, false);
    if (state.kind != FileKind::kRegular || !seen.insert(state.identity).second) continue;
    const std::optional<std::string> text =
        IsIgnored(access.path) ? std::nullopt : TextOf(FromCaller(run_.call, access.path));
    if (!text || std::ranges::count(run_.command.options_files, access.path) > 0) continue;
    mentions_.AddText(access.path, *text);
    if (Mentions(*text, "once")) twins_[std::hash<std::string>()(*text)].push_back(access.path);
    // The kernel opens a script's interpreter by itself.
    if (absl::string_view line = *text; access.kind == kRun && absl::ConsumePrefix(&line, "#!")) {
      line = absl::StripLeadingAsciiWhitespace(line);
      paths_[std::string(line.substr(0, line.find_first_of(" \t\n")))] = true;
    }
  }
  return absl::OkStatus();
}

void ManifestMaker::AddVariables() {
  const VariablesRead read = VariablesRead::Of(run_.tool, run_.report.steps);
  for (const std::string& name : read.names) {
    paths_[CallView::kVariable + name] = true;
    mentions_.AddValue(VariableOf(run_.call, name));
  }
  if (!read.are_all) return;
  has_script_ = true;
  paths_[CallView::kEnvironment] = true;
  for (const std::string& variable : AllCountedVariables(run_.tool, run_.call)) {
    // One by one too, so that `explain` can name it.
    paths_[CallView::kVariable + variable.substr(0, variable.find('='))] = true;
    mentions_.AddValue(variable);
  }
}

// GCC asks for SOURCE_DATE_EPOCH when it expands __TIME__ or __DATE__, and at no other time.
bool ManifestMaker::UsesClock(const Products& products) const {
  constexpr char kEpoch[] = "SOURCE_DATE_EPOCH";
  const std::vector<ToolStep>& steps = run_.report.steps;
  const bool has_text = products.has_preprocessed_text;
  if (has_text ? products.HasTimestamp() : mentions_.asks_for_timestamp()) return true;
  const bool is_asked =
      std::ranges::any_of(steps, [&](auto& step) { return AsksFor(step, kEpoch); });
  if (is_asked && FindVariable(run_.call, kEpoch)) return false;
  if (std::ranges::any_of(steps, IsGcc)) return is_asked;
  return has_text ? products.HasDateOrTime()
                  : run_.tool.is_driver && mentions_.asks_for_date_or_time();
}

void ManifestMaker::AddWhatMessagesDependOn() {
  const ToolOutputs& outputs = run_.report.outputs;
  const bool has_messages = !outputs.out.empty() || !outputs.err.empty();
  if (has_messages) {
    paths_[CallView::kToolName] = paths_[CallView::kTerminal] = true;
    if (run_.call.terminal_width >= 0) paths_[CallView::kVariable + std::string("TERM")] = true;
    // The C library reads these without getenv.
    for (const std::string name : {"LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES"}) {
      if (run_.tool.is_driver) paths_[CallView::kVariable + name] = true;
    }
  }
  if (!has_messages && run_.command.dependency_file.empty()) return;
  // gcc calls a system header by its real path if that is the shorter.
  for (const FileAccess& access : accesses_) {
    const std::vector<CallFolders::Reading> readings = run_.folders.Readings(access.path);
    if (access.kind == kLook && !readings.empty() && !readings.front().is_real &&
        readings.front().folder->use != CallFolders::Use::kHeaders &&
        (readings.front().rest.empty() || Mentions(readings.front().rest, "include")) &&
        view_.Look(access.path, false).kind == FileKind::kDirectory) {
      paths_[CallView::kShortcut + readings.front().VirtualPath()] = true;
    }
  }
}

// gcc takes two headers with `#pragma once` for one if their texts and mtimes are equal.
void ManifestMaker::AddTimesOfTwins() {
  for (const auto& [text, paths] : twins_) {
    if (paths.size() < 2) continue;
    for (const std::string& path : paths) {
      for (const std::string& name : mentions_.PathsFor(path)) {
        paths_[CallView::kTime + name] = false;
      }
    }
  }
}

void ManifestMaker::AddHeldPaths(const HeldPaths& held) {
  for (const std::string& label : held.needed) paths_[CallView::kName + label] = true;
  for (const std::string& label : held.shown) {
    paths_[PathCondition{label, run_.folders.NameOf(label).value_or("")}.Path()] = false;
  }
}

void ManifestMaker::AddAccess(const FileAccess& access) {
  const std::string& path = access.path;
  if (access.kind == kResolve || IsIgnored(path)) return;
  // These are in the key by their content, and other callers have other names for them.
  if (std::ranges::count(run_.command.options_files, path) > 0) return;
  const bool is_input = path == run_.folders.input() || path == real_input_;
  if (path == run_.call.program || (is_input && !mentions_.IsIncluded(FileNameOf(path)))) return;
  used_.insert(path);
  if (access.kind == kRun) used_.insert(RealPath(FromCaller(run_.call, path)).value_or(path));

  if (access.kind == kList) {
    for (const std::string& name : mentions_.PathsFor(path))
      paths_[CallView::kListing + name] = true;
  } else if (access.found.empty() || !IsOnlyWhereToSearch(path)) {
    Add(path, access.kind != kLook);
  }
}

// Whether a path that exists came from where this caller happens to stand or search. Another
// caller need not have it.
bool ManifestMaker::IsOnlyWhereToSearch(const std::string& path) {
  const FileState state = view_.Look(path, false);
  if (state.kind == FileKind::kRegular) {
    if (!IsSharedLibrary(path) || run_.command.is_link) return false;
    const std::vector<std::string> found = view_.Search("LD_LIBRARY_PATH", FileNameOf(path));
    return !found.empty() && found.front() == path && run_.folders.Readings(path).empty();
  }
  for (const CallFolders::Reading& reading : run_.folders.Readings(path)) {
    if (reading.rest.empty() && reading.folder->name != "/@source/") return false;
  }
  for (const std::string& folder :
       {std::string("."), VariableOf(run_.call, "TMPDIR"), std::string("/tmp")}) {
    if (!folder.empty() && state.identity == view_.Look(folder, false).identity) return true;
  }
  for (const char* variable : {"LD_LIBRARY_PATH", "LIBRARY_PATH"}) {
    for (const std::string& folder : view_.SearchFolders(variable)) {
      if (folder.empty()) continue;
      if (path + "/" == folder || (absl::StartsWith(path, folder) && absl::EndsWith(path, "/."))) {
        return true;
      }
    }
  }
  return false;
}

// Another caller has other folders in these variables, and must find the same files there.
void ManifestMaker::AddSearches() {
  const std::vector<std::string> folders = view_.SearchFolders("PATH");
  if (folders.empty() && run_.tool.is_driver)
    paths_[CallView::kVariable + std::string("PATH")] = true;
  for (const FileAccess& access : accesses_) {
    const absl::string_view name = FileNameOf(access.path);
    if (access.kind == kRead && IsSharedLibrary(name) && !access.found.empty() &&
        !run_.command.is_link) {
      paths_[CallView::PathOfSearch("LD_LIBRARY_PATH", 0, name)] = true;
    }
    if (name == "specs") paths_[CallView::PathOfSearch("LIBRARY_PATH", 0, name)] = true;
    if (folders.empty() || access.kind == kRead || access.kind == kResolve ||
        name == FileNameOf(run_.call.arguments.front()) ||
        FolderOf(access.path) != folders.front()) {
      continue;
    }
    // A wrapper passes over itself, and takes the next.
    const std::vector<std::string> found = view_.Search("PATH", name);
    for (size_t skipped = 0;
         skipped == 0 || (skipped < found.size() && used_.contains(found[skipped])); ++skipped) {
      paths_[CallView::PathOfSearch("PATH", skipped, name)] = true;
    }
  }
}

// Where the tool went on with a path that it had resolved, both must stay one file. That is not
// needed for the way to a folder of the call's, which each caller resolves anew.
void ManifestMaker::AddResolution(const FileAccess& access) {
  const std::string& real = access.found;
  if (real.empty()) return;
  const auto inner_prefix = [&](const std::string& path) {
    const std::vector<CallFolders::Reading> readings = run_.folders.Readings(path);
    return readings.empty() ? "" : readings.front().prefix();
  };
  const bool leads_to_folder =
      std::ranges::any_of(run_.folders.folders(), [&](const CallFolders::Folder& folder) {
        return absl::StartsWith(FromCaller(run_.call, folder.spelling), access.path + "/");
      });
  const bool is_within_folder = !leads_to_folder && !run_.folders.Readings(access.path).empty();
  for (auto path = used_.lower_bound(real); path != used_.end() && absl::StartsWith(*path, real);
       ++path) {
    if (*path != real && (*path)[real.size()] != '/') continue;
    if (is_within_folder || inner_prefix(*path).size() <= real.size()) {
      Add(access.path, false);
      Add(real, false);
      return;
    }
  }
}

void ManifestMaker::Add(const std::string& path, bool read) {
  for (const std::string& name : mentions_.PathsFor(path)) paths_[name] |= read;
  // A step may have put the working directory before a relative path.
  absl::string_view rest = path;
  if (absl::ConsumePrefix(&rest, run_.call.working_directory) && absl::ConsumePrefix(&rest, "/") &&
      run_.folders.Readings(path).empty() &&
      (has_script_ || view_.Look(path, false).kind == FileKind::kMissing)) {
    paths_[std::string(rest)] |= read;
  }
}

}  // namespace

absl::StatusOr<RunManifest> ManifestOfRun(const ObservedRun& run, CallView& view) {
  return ManifestMaker(run, view).Make();
}

}  // namespace cubind::agent
