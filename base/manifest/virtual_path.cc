#include "base/manifest/virtual_path.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace cubind {
namespace {

constexpr absl::string_view kPadding = "/@/@/@/@/@/@/@/@";

}  // namespace

std::string VirtualFolder(absl::string_view label) {
  return absl::StrCat(kVirtualPrefix, label, kPadding);
}

bool LeavesVirtualFolder(absl::string_view path) {
  if (!absl::StartsWith(path, kVirtualPrefix) || !absl::StrContains(path, "..")) return false;
  int depth = 0;
  for (absl::string_view part : absl::StrSplit(path, '/', absl::SkipEmpty())) {
    if (part == ".." && --depth == 0) return true;
    if (part != ".." && part != ".") ++depth;
  }
  return false;
}

std::string WithShortVirtualFolders(absl::string_view text) {
  std::string result;
  while (true) {
    const size_t padding = text.find(kPadding);
    const size_t start = text.substr(0, padding).rfind(kVirtualPrefix);
    if (padding == absl::string_view::npos || start == absl::string_view::npos) break;
    const absl::string_view label =
        text.substr(start + kVirtualPrefix.size(), padding - start - kVirtualPrefix.size());
    absl::StrAppend(&result, text.substr(0, start));
    text.remove_prefix(padding + kPadding.size());
    if (label == "source" && absl::StartsWith(text, "/")) {
      text.remove_prefix(1);
    } else {
      absl::StrAppend(&result, "<", label, ">");
    }
  }
  return absl::StrCat(result, text);
}

}  // namespace cubind
