#include "client/agent/programs/call_view.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/manifest/digest_memo.h"
#include "base/manifest/path_condition.h"
#include "base/manifest/virtual_path.h"
#include "client/agent/programs/library_digest.h"
#include "client/agent/programs/tool_command.h"
#include "client/agent/programs/tool_environment.h"

namespace cubind::agent {
namespace {

// What -march=native and -mtune=native go by, from the first processor's lines.
std::string DescribeCpu() {
  std::ifstream lines("/proc/cpuinfo");
  std::string description;
  for (std::string line; std::getline(lines, line) && !line.empty();) {
    for (const char* field : {"vendor_id", "cpu family", "model", "cache size", "flags"}) {
      if (absl::StartsWith(line, field)) absl::StrAppend(&description, line, "\n");
    }
  }
  return description;
}

}  // namespace

std::string CallView::PathOfSearch(absl::string_view variable, size_t skipped,
                                   absl::string_view name) {
  return absl::StrCat("/@", variable, "/", skipped, "/", name);
}

FileState CallView::Look(absl::string_view path, bool read) {
  if (absl::StrContains(path, '\0')) return {};
  if (!absl::StartsWith(path, kVirtualPrefix)) return LookAtFile(std::string(path), read);
  if (const std::optional<FileState> state = LookAtCaller(path)) return *state;
  if (const std::optional<FileState> state = LookAtAspectOfFile(path)) return *state;
  for (const absl::string_view variable : kSearchVariables) {
    absl::string_view rest = path;
    if (!absl::ConsumePrefix(&rest, "/@") || !absl::ConsumePrefix(&rest, variable) ||
        !absl::ConsumePrefix(&rest, "/")) {
      continue;
    }
    const std::vector<std::string> found = Search(variable, FileNameOf(rest));
    size_t skipped = 0;
    if (!absl::SimpleAtoi(rest.substr(0, rest.find('/')), &skipped) || skipped >= found.size()) {
      return {};
    }
    return LookAtFile(found[skipped], read);
  }
  const std::optional<std::string> spelled = folders_.Spell(path);
  return spelled ? LookAtFile(*spelled, read) : FileState();
}

std::optional<FileState> CallView::LookAtCaller(absl::string_view path) {
  absl::string_view rest = path;
  if (absl::ConsumePrefix(&rest, kVariable)) return StateOfText(path, FindVariable(call_, rest));
  if (absl::ConsumePrefix(&rest, kName)) return StateOfText(path, folders_.NameOf(rest));
  if (const std::optional<PathCondition> held = PathCondition::FromPath(path)) {
    if (!accepts_paths_ && folders_.NameOf(held->label) != held->name) return FileState();
    return FileState{FileKind::kDirectory, StateOfText(path, "").identity};
  }
  if (path == kToolName) return StateOfText(path, std::string(FileNameOf(call_.arguments.front())));
  if (path == kCpu) return StateOfText(path, DescribeCpu());
  if (path == kTerminal) return StateOfText(path, absl::StrCat(call_.terminal_width));
  if (path != kEnvironment) return std::nullopt;
  return StateOfText(path,
                     absl::StrJoin(AllCountedVariables(tool_, call_), absl::string_view("\0", 1)));
}

std::optional<FileState> CallView::LookAtAspectOfFile(absl::string_view path) {
  absl::string_view rest = path;
  const auto is = [&](absl::string_view aspect) { return absl::ConsumePrefix(&rest, aspect); };
  if (!is(kTime) && !is(kShortcut) && !is(kListing)) return std::nullopt;
  const std::optional<std::string> spelled = folders_.Spell(rest);
  if (!spelled) return FileState();
  const std::string whole = FromCaller(call_, *spelled);
  if (absl::StartsWith(path, kTime)) {
    struct stat info {};
    if (stat(whole.c_str(), &info) != 0) return FileState();
    return StateOfText(absl::StrCat(kTime, info.st_mtime), "");
  }
  if (absl::StartsWith(path, kShortcut)) {
    const size_t size = absl::StripSuffix(*spelled, "/").size();
    return StateOfText(path, RealPath(whole).value_or(whole).size() < size ? "yes" : "no");
  }
  std::set<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(whole, error), end; !error && entry != end;
       entry.increment(error)) {
    names.insert(entry->path().filename());
  }
  return error ? FileState() : StateOfText(path, absl::StrJoin(names, "/"));
}

const std::vector<std::string>& CallView::SearchFolders(absl::string_view variable) {
  const auto [known, is_new] = search_folders_.try_emplace(variable);
  const std::string value = is_new ? VariableOf(call_, variable) : "";
  if (value.empty()) return known->second;
  // nvcc searches its own folder first, whether or not that is on PATH.
  const auto own_folder = RealPath(FromCaller(call_, folders_.Spell("/@cuda-bin/").value_or("/")));
  for (const absl::string_view folder : absl::StrSplit(value, ':')) {
    if (variable == "PATH" && RealPath(FromCaller(call_, folder)) == own_folder) continue;
    known->second.push_back(folder.empty() ? "" : absl::StrCat(folder, "/"));
  }
  return known->second;
}

std::vector<std::string> CallView::Search(absl::string_view variable, absl::string_view name) {
  std::vector<std::string> found;
  for (const std::string& folder : SearchFolders(variable)) {
    const std::string path = absl::StrCat(folder, name);
    if (access(FromCaller(call_, path).c_str(), variable == "PATH" ? X_OK : R_OK) == 0 &&
        LookAtFile(path, false).kind == FileKind::kRegular) {
      found.push_back(path);
    }
  }
  return found;
}

FileState CallView::LookAtFile(const std::string& path, bool read) {
  const std::string whole = FromCaller(call_, path);
  struct stat info {};
  if (stat(whole.c_str(), &info) != 0) return {};
  FileState state;
  state.identity =
      identities_.try_emplace(absl::StrCat(info.st_dev, " ", info.st_ino), identities_.size() + 1)
          .first->second;
  state.kind = S_ISDIR(info.st_mode)   ? FileKind::kDirectory
               : S_ISREG(info.st_mode) ? FileKind::kRegular
                                       : FileKind::kUnreadable;
  if (!read || state.kind != FileKind::kRegular) return state;
  if (is_link_ && IsSharedLibrary(path)) {
    state.digest = DigestOfLargeLibrary(whole);
    if (state.digest) return state;
  }
  if (const absl::StatusOr<Digest> digest = DigestMemo::OfThisUser().DigestOf(whole); digest.ok()) {
    state.digest = *digest;
  } else {
    state.kind = FileKind::kUnreadable;
  }
  return state;
}

FileState CallView::StateOfText(absl::string_view path, const std::optional<std::string>& text) {
  if (!text) return {};
  return {FileKind::kRegular, identities_.try_emplace(path, identities_.size() + 1).first->second,
          Digest::Of(*text)};
}

}  // namespace cubind::agent
