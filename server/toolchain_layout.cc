#include "server/toolchain_layout.h"

#include <glob.h>

#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/status.h"

namespace cubind {
namespace {

// The paths that match `pattern` inside `folder`, whose own name is taken literally.
std::vector<std::string> Glob(const std::string& folder, const std::string& pattern) {
  const std::string literal = absl::StrReplaceAll(
      folder, {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}, {"{", "\\{"}});
  glob_t matches{};
  std::vector<std::string> paths;
  if (glob(absl::StrCat(literal, "/", pattern).c_str(), GLOB_BRACE, nullptr, &matches) == 0) {
    paths.assign(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  }
  globfree(&matches);
  return paths;
}

// Prefers the name with the major version alone, which an update of the toolkit keeps.
std::string FindLibrary(const std::string& folder, const std::string& name) {
  for (const char* version : {".so.1[2-9]", ".so.1[2-9].*"}) {
    const std::vector<std::string> paths = Glob(folder, name + version);
    if (!paths.empty()) return paths.back();
  }
  return "";
}

// One folder with lib/ and include/: NVIDIA's installer, conda, and the wheels since CUDA 13.
void AddUnifiedLayout(const std::string& folder, std::vector<ToolchainLayout>& layouts) {
  for (const std::string& libraries :
       Glob(folder, "{targets/x86_64-linux/lib,lib64,lib,lib/x86_64-linux-gnu,.}")) {
    ToolchainLayout layout{folder, FindLibrary(libraries, "libnvrtc"),
                           FindLibrary(libraries, "libnvJitLink")};
    if (layout.nvrtc.empty() && layout.nvjitlink.empty()) continue;
    const std::vector<std::string> headers =
        Glob(folder, "{targets/x86_64-linux/include,include}/{cuda_runtime_api.h,cccl,cub}");
    if (!headers.empty()) {
      const std::string include = std::filesystem::path(headers.front()).parent_path();
      layout.include_folders = Glob(include, "cccl");
      layout.include_folders.push_back(include);
    }
    layouts.push_back(layout);
    return;
  }
}

// CUDA 12's wheels: a folder for each package.
void AddSplitLayout(const std::string& folder, std::vector<ToolchainLayout>& layouts) {
  const ToolchainLayout layout{folder, FindLibrary(folder + "/cuda_nvrtc/lib", "libnvrtc"),
                               FindLibrary(folder + "/nvjitlink/lib", "libnvJitLink"),
                               Glob(folder, "{cuda_cccl,cuda_runtime,cuda_nvcc,curand}/include")};
  if (!layout.nvrtc.empty() || !layout.nvjitlink.empty()) layouts.push_back(layout);
}

}  // namespace

absl::StatusOr<std::vector<ToolchainLayout>> FindToolchains(const std::string& folder) {
  const std::optional<std::string> real = RealPath(folder);
  if (!real) return ErrnoStatus(absl::StatusCode::kInvalidArgument, "no toolchain in " + folder);
  std::vector<ToolchainLayout> layouts;
  const std::string parent = std::filesystem::path(*real).parent_path();
  if (absl::EndsWith(*real, "/cuda_nvrtc")) {
    AddSplitLayout(parent, layouts);
  } else {
    const bool is_library_folder = absl::EndsWith(*real, "/lib") || absl::EndsWith(*real, "/lib64");
    AddUnifiedLayout(is_library_folder ? parent : *real, layouts);
  }
  for (const std::string& match :
       Glob(*real, "{.,nvidia,lib/python3*/{site,dist}-packages/nvidia}")) {
    const std::string wheels = RealPath(match).value_or(match);
    for (const std::string& major : Glob(wheels, "cu1[3-9]")) AddUnifiedLayout(major, layouts);
    AddSplitLayout(wheels, layouts);
  }
  if (layouts.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "no toolchain in ", folder, ": it has no libnvrtc or libnvJitLink of CUDA 12 or newer"));
  }
  return layouts;
}

absl::StatusOr<std::string> DefaultToolchainFolder() {
  std::vector<std::string> folders = {Environment("CUDA_HOME"), Environment("CUDA_PATH")};
  const std::string search_path = Environment("PATH");
  for (absl::string_view folder : absl::StrSplit(search_path, ':', absl::SkipEmpty())) {
    if (auto nvcc = RealPath(absl::StrCat(folder, "/nvcc")))
      folders.push_back(absl::StrCat(FolderOf(*nvcc), ".."));
  }
  folders.insert(folders.end(),
                 {"/usr/local/cuda", "/opt/cuda", Environment("CONDA_PREFIX"),
                  Environment("VIRTUAL_ENV"), CUBIND_BUILD_TOOLKIT, "/usr/local", "/usr"});
  for (const std::string& folder : folders) {
    const auto layouts = FindToolchains(folder);
    if (layouts.ok() && !layouts->front().nvrtc.empty()) return folder;
  }
  return absl::FailedPreconditionError(
      "no CUDA toolkit was found; install CUDA 12 or 13 (NVIDIA's pip wheels will do), or name one "
      "with --toolchain or CUBIND_TOOLCHAIN");
}

}  // namespace cubind
