#include "server/tool/plain_words.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/manifest/virtual_path.h"
#include "base/os/file.h"

namespace cubind {
namespace {

// What a client's CallView has beside files. The rest of the path follows the description.
constexpr std::pair<absl::string_view, absl::string_view> kAspects[] = {
    {"/@variable/", "the variable "},
    {"/@path of/", "the path of "},
    {"/@mtime/", "the time of "},
    {"/@shortcut/", "the real path of "},
    {"/@listing/", "the list of files in "},
    {"/@environment", "the environment"},
    {"/@CPU", "the CPU's model"},
    {"/@terminal", "the terminal's width"},
    {"/@name", "the name by which the tool was called"},
    {"/@program", "the tool"},
};

// "" for a folder whose files are known by their own names.
std::string FolderNamed(absl::string_view label) {
  const absl::string_view kind = label.substr(0, label.find_first_of("-0123456789"));
  if (kind == "cuda" || kind == "toolkit") return "the CUDA toolkit";
  if (kind == "compiler" || kind == "host") return "the host compiler";
  if (int number = 0; kind == "include" && absl::SimpleAtoi(label.substr(kind.size()), &number)) {
    return absl::StrCat("include folder ", int64_t{number} + 1);
  }
  return absl::EndsWith(kind, "PATH") ? std::string(kind) : "";
}

std::string Described(absl::string_view path) {
  absl::string_view rest = path.substr(kVirtualPrefix.size());
  const absl::string_view label = rest.substr(0, rest.find('/'));
  rest = absl::StripPrefix(rest.substr(label.size()), "/");
  while (absl::StartsWith(rest, "@/") || rest == "@") rest = absl::StripPrefix(rest.substr(1), "/");
  // A search of a variable's folders has a number before the name.
  if (absl::EndsWith(label, "PATH")) rest = FileNameOf(rest);
  const std::string folder = FolderNamed(label);
  if (rest.empty()) return folder.empty() ? "the source's folder" : folder;
  return absl::StrCat(folder, folder.empty() ? "" : "'s ", rest);
}

std::string WithoutVirtualPaths(absl::string_view text) {
  std::string plain;
  for (size_t at = 0; (at = text.find(kVirtualPrefix)) != text.npos;) {
    absl::StrAppend(&plain, text.substr(0, at));
    text.remove_prefix(at);
    const auto* const aspect = std::ranges::find_if(
        kAspects, [&](const auto& each) { return absl::StartsWith(text, each.first); });
    if (aspect != std::end(kAspects)) {
      absl::StrAppend(&plain, aspect->second);
      text.remove_prefix(aspect->first.size());
    } else {
      const absl::string_view path = text.substr(0, text.find_first_of(" :"));
      plain += Described(path);
      text.remove_prefix(path.size());
    }
  }
  return absl::StrCat(plain, text);
}

}  // namespace

bool IsDigest(absl::string_view text) {
  const auto is_in_base32 = [](char c) { return absl::ascii_islower(c) || (c >= '2' && c <= '7'); };
  const auto digits = static_cast<size_t>(std::ranges::count_if(text, absl::ascii_isdigit));
  if (digits == 0 || (digits == text.size() && digits < 32)) return false;
  return (text.size() >= 16 && std::ranges::all_of(text, absl::ascii_isxdigit)) ||
         (text.size() >= 32 && std::ranges::all_of(text, is_in_base32));
}

std::string InPlainWords(absl::string_view text) {
  const std::string described = WithoutVirtualPaths(text);
  std::string plain;
  for (absl::string_view rest = described; !rest.empty();) {
    const auto size = std::ranges::find_if_not(rest, absl::ascii_isalnum) - rest.begin();
    const absl::string_view word = rest.substr(0, std::max<size_t>(size, 1));
    absl::StrAppend(&plain, IsDigest(word) ? "*" : word);
    rest.remove_prefix(word.size());
  }
  return plain;
}

}  // namespace cubind
