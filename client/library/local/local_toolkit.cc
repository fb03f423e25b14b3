#include "client/library/local/local_toolkit.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <mutex>
#include <set>

#include "base/os/environment.h"

namespace cubind {
namespace {

namespace fs = std::filesystem;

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

// The builtins' names end in the version, to the minor one or to the patch.
bool HasVersion(const ToolchainLayout& toolkit, const std::string& version) {
  return version == Concat(MajorVersionOf(toolkit)) ||
         std::ranges::any_of(BuiltinsBeside(toolkit.nvrtc), [&](const fs::path& path) {
           return path.native().ends_with(".so." + version);
         });
}

void* Open(const std::string& path) {
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw Error(ErrorCode::kFailedPrecondition, dlerror());
  return handle;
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

ToolLibrary::ToolLibrary(const std::string& path, void (*prepare)(void*)) {
  // Never destroyed, since a static Client may be used while the program exits.
  static auto& mutex = *new std::mutex;
  static auto& prepared = *new std::set<void*>;
  handle_ = Open(path);
  const std::lock_guard lock(mutex);
  if (prepared.contains(handle_)) return;
  // NVRTC opens its builtins by name, and so finds the copy that is already loaded.
  for (const fs::path& builtins : BuiltinsBeside(path)) Open(builtins);
  prepare(handle_);
  prepared.insert(handle_);
}

std::vector<const char*> PointersTo(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers(texts.size());
  std::ranges::transform(texts, pointers.begin(), &std::string::c_str);
  return pointers;
}

}  // namespace cubind
