#include "client/agent/programs/call_folders.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/manifest/virtual_path.h"
#include "base/os/file.h"
#include "base/os/random_names.h"
#include "client/agent/programs/tool_command.h"

namespace cubind::agent {
namespace {

// In a text, a marked path stands between two of these. A real path has a sign before it.
constexpr absl::string_view kMark("\0", 1);
constexpr absl::string_view kRealSign = "=";

constexpr absl::string_view kRealPrefix = "real ";
constexpr absl::string_view kLenientPrefix = "any draw of ";

std::string WithSlash(absl::string_view folder) {
  return absl::StrCat(folder, folder.empty() || absl::EndsWith(folder, "/") ? "" : "/");
}

bool IsTheSystems(absl::string_view folder) {
  if (absl::ConsumePrefix(&folder, "/usr/local/")) {
    return folder.empty() ||
           std::ranges::any_of(std::initializer_list<const char*>{"bin/", "include/", "lib"},
                               [&](const char* part) { return absl::StartsWith(folder, part); });
  }
  return folder == "/" ||
         std::ranges::any_of(
             std::initializer_list<const char*>{"/usr/", "/bin/", "/lib/", "/lib64/", "/etc/"},
             [&](const char* part) { return absl::StartsWith(folder, part); });
}

bool CanBeInPath(char c) { return IsInFileName(c) || c == '/'; }

// Not after an escaped space, but after an escape sequence that sets a colour.
bool CanStartPath(absl::string_view before) {
  return before.empty() || absl::EndsWith(before, "\x1b[K") || absl::EndsWith(before, "[1m") ||
         (!CanBeInPath(before.back()) && !absl::EndsWith(before, "\\ "));
}

}  // namespace

bool IsInFileName(char c) {
  return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-' || c == '+' || c == '~' ||
         !absl::ascii_isascii(c);
}

std::string CallFolders::Add(absl::string_view label, absl::string_view spelling, Use use) {
  Folder folder{.name = absl::StrCat(kVirtualPrefix, label, "/"),
                .spelling = WithSlash(spelling),
                .use = use};
  if (IsTheSystems(folder.spelling) || IsRewrittenByShell(spelling)) return folder.spelling;
  if (use != Use::kHeaders) {
    folder.real = WithSlash(RealPath(FromCaller(call_, spelling)).value_or(""));
    if (IsTheSystems(folder.real)) folder.real.clear();
  }
  return folders_.emplace_back(std::move(folder)).name;
}

std::string CallFolders::AddPrograms(absl::string_view label, absl::string_view spelling) {
  Add(label, WithSlash(spelling) + "..", Use::kPrograms);
  return Add(absl::StrCat(label, "-bin"), spelling, Use::kPrograms);
}

std::optional<std::string> CallFolders::NameOf(absl::string_view label) const {
  if (absl::ConsumePrefix(&label, kLenientPrefix)) {
    const std::optional<std::string> name = NameOf(label);
    if (!name) return std::nullopt;
    // Only the whole path shows what was drawn, and the name is its end.
    const std::string whole = FromCaller(call_, label == kFileNameLabel ? input_ : *name);
    const std::vector<std::string> steps = absl::StrSplit(WithoutRandomNames(whole), '/');
    return absl::StrJoin(steps.end() - 1 - std::ranges::count(*name, '/'), steps.end(), "/");
  }
  if (label == kRealInputLabel) return RealPath(FromCaller(call_, input_));
  if (label == kFileNameLabel) return std::string(FileNameOf(input_));
  if (label == kOutputLabel) return FromCaller(call_, output_);
  if (label == kOutputNameLabel) return std::string(FileNameOf(output_));
  if (label == kWorkingDirectoryLabel) return call_.working_directory;
  if (label == kPwdLabel) {
    // Compilers prefer the shell's spelling, if that is right.
    const std::string named = VariableOf(call_, "PWD");
    const bool is_right =
        absl::StartsWith(named, "/") && RealPath(named) == call_.working_directory;
    return is_right ? named : call_.working_directory;
  }
  const bool is_real = absl::ConsumePrefix(&label, kRealPrefix);
  const auto folder = std::ranges::find(folders_, label, &Folder::label);
  if (folder == folders_.end()) return std::nullopt;
  if (!is_real) return folder->spelling;
  const std::optional<std::string> real = RealPath(FromCaller(call_, folder->spelling));
  return real ? WithSlash(*real) : FromCaller(call_, folder->spelling);
}

std::string CallFolders::RealLabel(absl::string_view label) {
  return absl::StrCat(kRealPrefix, label);
}

std::string CallFolders::LenientLabel(absl::string_view label) {
  return absl::StrCat(kLenientPrefix, label);
}

std::vector<CallFolders::Reading> CallFolders::Readings(absl::string_view path) const {
  std::vector<Reading> readings;
  for (const Folder& folder : folders_) {
    for (const bool is_real : {false, true}) {
      if (is_real && (folder.real.empty() || folder.real == folder.spelling)) continue;
      const absl::string_view prefix = is_real ? folder.real : folder.spelling;
      if (prefix.empty() ? !absl::StartsWith(path, "/") : absl::StartsWith(path, prefix)) {
        readings.push_back({&folder, is_real, std::string(path.substr(prefix.size()))});
      } else if (!prefix.empty() && path == prefix.substr(0, prefix.size() - 1)) {
        readings.push_back({&folder, is_real, ""});
      }
    }
  }
  std::ranges::sort(readings, {}, [](const Reading& reading) {
    return std::tuple(-std::ssize(reading.prefix()), reading.folder, reading.is_real);
  });
  return readings;
}

std::optional<std::string> CallFolders::Spell(absl::string_view path, bool is_real) const {
  if (!absl::StartsWith(path, kVirtualPrefix)) return std::string(path);
  if (path == kInputName) return is_real ? RealPath(FromCaller(call_, input_)) : input_;
  if (path == kProgramName) return call_.program;
  for (const Folder& folder : folders_) {
    if (absl::ConsumePrefix(&path, folder.name)) {
      return absl::StrCat(is_real && !folder.real.empty() ? folder.real : folder.spelling, path);
    }
  }
  return std::nullopt;
}

std::string CallFolders::InVirtualTerms(absl::string_view text,
                                        const std::vector<std::string>& paths,
                                        absl::string_view space) const {
  if (text.empty()) return "";
  // In descending order, a path comes before those that it starts with.
  std::map<std::string, std::string, std::greater<>> names;
  const auto add = [&](const std::string& path, bool is_real, absl::string_view name) {
    names.try_emplace(absl::StrReplaceAll(path, {{" ", space}}),
                      absl::StrCat(kMark, is_real ? kRealSign : "", name, kMark));
  };
  add(input_, false, kInputName);
  add(Spell(kInputName, true).value_or(input_), true, kInputName);
  for (const std::string& path : paths) {
    const std::vector<Reading> readings = Readings(path);
    if (!readings.empty()) add(path, readings.front().is_real, readings.front().VirtualPath());
  }

  std::string result;
  for (size_t at = 0; at < text.size();) {
    const absl::string_view rest = text.substr(at);
    auto name = names.end();
    if (CanStartPath(text.substr(0, at))) {
      name = names.lower_bound(std::string(rest.substr(0, rest.find('\n'))));
    }
    const auto fits = [&](absl::string_view path) {
      return absl::StartsWith(rest, path) &&
             (rest.size() == path.size() || !CanBeInPath(rest[path.size()]));
    };
    while (name != names.end() && name->first[0] == rest[0] && !fits(name->first)) ++name;
    if (name != names.end() && name->first[0] == rest[0]) {
      result += name->second;
      at += name->first.size();
    } else {
      // The tool's own NUL becomes two marks with nothing between.
      result.append(rest[0] == kMark[0] ? 2 : 1, rest[0]);
      ++at;
    }
  }
  return result;
}

std::string CallFolders::InCallerTerms(absl::string_view text, absl::string_view space) const {
  std::string result;
  bool is_marked = true;
  for (absl::string_view piece : absl::StrSplit(text, kMark[0])) {
    is_marked = !is_marked;
    if (!is_marked || piece.empty()) {
      absl::StrAppend(&result, is_marked ? kMark : piece);
      continue;
    }
    const bool is_real = absl::ConsumePrefix(&piece, kRealSign);
    result +=
        absl::StrReplaceAll(Spell(piece, is_real).value_or(std::string(piece)), {{" ", space}});
  }
  return result;
}

std::string CallFolders::WithoutMarkedPaths(absl::string_view text) {
  std::string result;
  bool is_marked = true;
  for (const absl::string_view piece : absl::StrSplit(text, kMark[0])) {
    is_marked = !is_marked;
    absl::StrAppend(&result, is_marked ? " " : piece);
  }
  return result;
}

}  // namespace cubind::agent
