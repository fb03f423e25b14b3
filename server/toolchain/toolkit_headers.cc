#include "server/toolchain/toolkit_headers.h"

#include <filesystem>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/manifest/virtual_path.h"

namespace cubind {

bool ToolkitHeaders::IsVirtualPath(absl::string_view path) {
  return absl::StartsWith(path, kToolkitPrefix);
}

std::string ToolkitHeaders::VirtualFolderAt(size_t index) {
  return absl::StrCat(kToolkitPrefix, index);
}

std::string ToolkitHeaders::EndAfter(size_t count) {
  return absl::StrCat(kToolkitPrefix, "-end", count);
}

std::optional<std::string> ToolkitHeaders::RealPathOf(absl::string_view path) const {
  path = absl::StripPrefix(path, kToolkitPrefix);
  const bool is_end = absl::ConsumePrefix(&path, "-end");
  const absl::string_view number = path.substr(0, path.find('/'));
  size_t index = 0;
  if (!absl::SimpleAtoi(number, &index) || index >= folders.size()) return std::nullopt;
  if (is_end) return folders[index];
  std::string rest(path.substr(number.size()));
  if (absl::StrContains(rest, "..")) {
    rest = "/" + std::filesystem::path("." + rest).lexically_normal().string();
    if (absl::StartsWith(rest, "/..")) return std::nullopt;
  }
  return folders[index] + rest;
}

std::string ToolkitHeaders::WithRealPaths(absl::string_view log) const {
  if (!absl::StrContains(log, kToolkitPrefix)) return std::string(log);
  std::vector<std::pair<std::string, std::string>> names;
  for (const std::string& folder : folders) {
    names.emplace_back(VirtualFolderAt(names.size()) + "/", folder + "/");
  }
  return absl::StrReplaceAll(log, names);
}

}  // namespace cubind
