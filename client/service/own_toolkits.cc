#include "client/service/own_toolkits.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/cuda/handed_library.h"
#include "base/cuda/library_identity.h"
#include "base/os/cache_folder.h"
#include "base/plain/environment.h"
#include "base/plain/files.h"
#include "base/status.h"

namespace cubind {
namespace {

absl::StatusOr<std::vector<ToolchainLayout>> LayoutsFor(const v1::ToolchainChoice& choice) {
  if (!choice.library_path().empty()) return std::vector{ToolchainOfOne(choice.library_path())};
  std::vector<std::string> folders =
      absl::StrSplit(Environment("CUBIND_TOOLCHAIN"), absl::ByAnyChar(":,"), absl::SkipEmpty());
  if (absl::StrContains(choice.pin(), '/')) folders = {choice.pin()};
  if (folders.empty()) {
    if (const auto folder = DefaultToolchainFolder(); folder.ok()) folders = {*folder};
  }
  std::vector<ToolchainLayout> layouts;
  for (const std::string& folder : folders) {
    CUBIND_ASSIGN_OR_RETURN(const std::vector<ToolchainLayout> found, FindToolchains(folder));
    layouts.insert(layouts.end(), found.begin(), found.end());
  }
  return layouts;
}

absl::Status Identify(const std::string& path, v1::ToolkitLibrary& library) {
  if (path.empty()) return absl::OkStatus();
  CUBIND_ASSIGN_OR_RETURN(const Digest identity, IdentifyLibrary(path, DigestMemo::OfThisUser()));
  library.set_path(path);
  library.set_identity(identity.bytes());
  return absl::OkStatus();
}

absl::Status Describe(const ToolchainLayout& layout, v1::Toolkit& toolkit) {
  toolkit.set_folder(layout.folder);
  CUBIND_RETURN_IF_ERROR(Identify(layout.nvrtc, *toolkit.mutable_nvrtc()));
  CUBIND_RETURN_IF_ERROR(Identify(layout.nvjitlink, *toolkit.mutable_nvjitlink()));
  for (const std::string& folder : layout.include_folders) toolkit.add_include_folders(folder);
  toolkit.set_marker(MarkerOf(layout, DigestMemo::OfThisUser()));
  toolkit.set_file_system(FileSystemView());
  return absl::OkStatus();
}

}  // namespace

v1::ToolchainChoice WithPin(v1::ToolchainChoice choice, const Settings& settings) {
  if (choice.pin().empty() && choice.library_path().empty() && choice.library_identity().empty()) {
    choice.set_pin(settings.toolchain);
  }
  if (absl::StrContains(choice.pin(), '/')) {
    choice.set_pin(RealPath(choice.pin()).value_or(choice.pin()));
  }
  return choice;
}

absl::StatusOr<std::shared_ptr<const Toolkits>> OwnToolkits::For(
    const v1::ToolchainChoice& choice) {
  const std::string where =
      absl::StrJoin({choice.library_path(), choice.pin(), Environment("CUBIND_TOOLCHAIN"),
                     Environment("CUDA_HOME"), Environment("CUDA_PATH")},
                    "\n");
  std::shared_ptr<const Found> known;
  {
    const absl::ReaderMutexLock lock(&mutex_);
    if (const auto found = found_.find(where); found != found_.end()) known = found->second;
  }
  if (known && std::ranges::none_of(known->stamps, &LayoutStamps::HasChanged)) {
    return std::shared_ptr<const Toolkits>(known, &known->toolkits);
  }

  // Held while the libraries are read, so that many threads cause one reading.
  const absl::MutexLock lock(&mutex_);
  CUBIND_ASSIGN_OR_RETURN(const std::vector<ToolchainLayout> layouts, LayoutsFor(choice));
  const auto found = std::make_shared<Found>();
  for (const ToolchainLayout& layout : layouts) {
    found->stamps.emplace_back(layout);
    CUBIND_RETURN_IF_ERROR(Describe(layout, *found->toolkits.Add()));
  }
  found_[where] = found;
  return std::shared_ptr<const Toolkits>(found, &found->toolkits);
}

absl::Status OwnToolkits::CheckVariable() {
  return Environment("CUBIND_TOOLCHAIN").empty() ? absl::OkStatus() : LayoutsFor({}).status();
}

absl::Status OwnToolkits::HandOver(const Toolkits& toolkits) {
  CUBIND_ASSIGN_OR_RETURN(const std::string folder, OwnCacheFolder());
  for (const v1::Toolkit& toolkit : toolkits) {
    for (const v1::ToolkitLibrary* library : {&toolkit.nvrtc(), &toolkit.nvjitlink()}) {
      if (const auto identity = Digest::FromBytes(library->identity())) {
        CUBIND_RETURN_IF_ERROR(HandOverLibrary(folder, library->path(), *identity));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace cubind
