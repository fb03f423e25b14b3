#include "client/guest/library/local/local_toolkit.h"

#include <algorithm>
#include <filesystem>
#include <functional>

#include "base/plain/environment.h"
#include "base/plain/strings.h"
#include "cubind/error.h"

namespace cubind {
namespace {

namespace fs = std::filesystem;

// The builtins' names end in the version, to the minor one or to the patch.
bool HasVersion(const ToolchainLayout& toolkit, const std::string& version) {
  return version == Concat(MajorVersionOf(toolkit)) ||
         std::ranges::any_of(BuiltinsBeside(toolkit.nvrtc), [&](const fs::path& path) {
           return path.native().ends_with(".so." + version);
         });
}

}  // namespace

std::vector<ToolchainLayout> LocalToolkits(const std::string& pin,
                                           const std::vector<std::string>& library_folders) {
  const bool pins_folder = pin.find('/') != std::string::npos;
  const std::string named = Environment("CUBIND_TOOLCHAIN");
  const std::vector<std::string_view> pieces = Pieces(named, ":,");
  std::vector<std::string> folders(pieces.begin(), pieces.end());
  if (pins_folder) folders = {pin};
  if (folders.empty()) folders = {UsualToolkitFolder(library_folders)};

  std::vector<ToolchainLayout> toolkits;
  for (const std::string& folder : folders) {
    if (folder.empty()) throw Error(ErrorCode::kFailedPrecondition, kNoToolkit);
    const std::vector<ToolchainLayout> found = ToolkitsIn(folder);
    if (found.empty()) throw Error(ErrorCode::kInvalidArgument, NoToolkitIn(folder));
    toolkits.insert(toolkits.end(), found.begin(), found.end());
  }
  if (!pin.empty() && !pins_folder) {
    std::erase_if(toolkits, [&](const auto& toolkit) { return !HasVersion(toolkit, pin); });
  }
  if (toolkits.empty()) {
    throw Error(ErrorCode::kFailedPrecondition,
                Concat("no toolchain in ", Join(folders, ", "), " is version ", pin,
                       "; without a daemon, pin one by its folder or as 12 or 12.9"));
  }
  std::ranges::sort(toolkits, std::greater(), MajorVersionOf);
  return toolkits;
}

int MajorVersionOf(const ToolchainLayout& toolkit) {
  const std::string& path = toolkit.nvrtc.empty() ? toolkit.nvjitlink : toolkit.nvrtc;
  return std::stoi(path.substr(path.rfind(".so.") + 4));
}

std::vector<fs::path> BuiltinsBeside(const std::string& nvrtc) {
  std::vector<fs::path> found;
  std::error_code ignored;
  const fs::path real = fs::canonical(nvrtc, ignored);
  if (!real.filename().native().starts_with("libnvrtc")) return found;
  for (const auto& entry : fs::directory_iterator(real.parent_path(), ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("libnvrtc-builtins.so.")) found.push_back(entry.path());
  }
  return found;
}

}  // namespace cubind
