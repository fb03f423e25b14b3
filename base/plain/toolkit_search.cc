#include "base/plain/toolkit_search.h"

#include <glob.h>

#include <filesystem>

#include "base/plain/environment.h"
#include "base/plain/installation.h"
#include "base/plain/strings.h"
#include "base/processor/processor.h"

namespace cubind {
namespace {

namespace fs = std::filesystem;

// Empty if nothing is there.
fs::path Resolved(const fs::path& path) {
  std::error_code ignored;
  return path.empty() ? path : fs::canonical(path, ignored);
}

// The paths that match `pattern` inside `folder`, whose own name is taken literally.
std::vector<std::string> Glob(const std::string& folder, const std::string& pattern) {
  std::string literal;
  for (const char c : folder) {
    if (std::string_view("\\*?[{").find(c) != std::string_view::npos) literal += '\\';
    literal += c;
  }
  glob_t matches{};
  std::vector<std::string> paths;
  if (glob(Concat(literal, "/", pattern).c_str(), GLOB_BRACE, nullptr, &matches) == 0) {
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
  const std::string target = Concat("targets/", processor::kCudaTargetName);
  for (const std::string& libraries :
       Glob(folder, Concat("{", target, "/lib,lib64,lib,lib/", processor::kMultiarchName, ",.}"))) {
    ToolchainLayout layout{folder, FindLibrary(libraries, "libnvrtc"),
                           FindLibrary(libraries, "libnvJitLink")};
    if (layout.nvrtc.empty() && layout.nvjitlink.empty()) continue;
    for (const std::string& include :
         {Concat(folder, "/", target, "/include"), folder + "/include"}) {
      const bool has_headers = !Glob(include, "{cuda_runtime_api.h,cccl,cub}").empty();
      if (has_headers) layout.landmarks = {include + "/cuda_runtime_api.h"};
      layout.landmarks.push_back(include);
      if (!has_headers) continue;
      layout.include_folders = Glob(include, "cccl");
      layout.include_folders.push_back(include);
      break;
    }
    layouts.push_back(layout);
    return;
  }
}

// CUDA 12's wheels: a folder for each package.
void AddSplitLayout(const std::string& folder, std::vector<ToolchainLayout>& layouts) {
  ToolchainLayout layout{folder, FindLibrary(folder + "/cuda_nvrtc/lib", "libnvrtc"),
                         FindLibrary(folder + "/nvjitlink/lib", "libnvJitLink")};
  layout.landmarks = {folder + "/cuda_runtime/include/cuda_runtime_api.h"};
  for (const char* package : {"cuda_cccl", "cuda_runtime", "cuda_nvcc", "curand"}) {
    const std::string& include =
        layout.landmarks.emplace_back(Concat(folder, "/", package, "/include"));
    if (!Resolved(include).empty()) layout.include_folders.push_back(include);
  }
  if (!layout.nvrtc.empty() || !layout.nvjitlink.empty()) layouts.push_back(layout);
}

// If cubind came as a wheel: its site-packages, and the conda environment around that.
std::vector<std::string> OwnEnvironment() {
  const std::string package = LookForInstalledFile("__init__.py").value_or("");
  if (!package.ends_with("/cubind/__init__.py")) return {};
  const fs::path packages = fs::path(package).parent_path().parent_path();
  const fs::path prefix = packages.parent_path().parent_path().parent_path();
  if (Resolved(prefix / "conda-meta").empty()) return {packages};
  return {packages, prefix};
}

}  // namespace

std::vector<ToolchainLayout> ToolkitsIn(const std::string& folder) {
  const fs::path real = Resolved(folder);
  if (real.empty()) return {};
  std::vector<ToolchainLayout> layouts;
  const bool is_library_folder = real.filename() == "lib" || real.filename() == "lib64";
  const fs::path root = is_library_folder ? real.parent_path() : real;
  if (root.filename() == "cuda_nvrtc") {
    AddSplitLayout(root.parent_path(), layouts);
  } else {
    AddUnifiedLayout(root, layouts);
  }
  for (const std::string& match :
       Glob(real, "{.,nvidia,lib/python3*/{site,dist}-packages/nvidia}")) {
    const std::string wheels = Resolved(match);
    if (wheels.empty()) continue;
    for (const std::string& major : Glob(wheels, "cu1[3-9]")) AddUnifiedLayout(major, layouts);
    AddSplitLayout(wheels, layouts);
  }
  return layouts;
}

std::string NoToolkitIn(const std::string& folder) {
  std::error_code error;
  const bool is_there = !fs::canonical(folder, error).empty();
  return Concat(
      "no toolchain in ", folder, ": ",
      is_there ? "it has no libnvrtc or libnvJitLink of CUDA 12 or newer" : error.message());
}

std::string UsualToolkitFolder(const std::vector<std::string>& program_folders) {
  std::vector<std::string> folders = {Environment("CUDA_HOME"), Environment("CUDA_PATH")};
  // NVRTC without its headers, as some programs carry it, does not displace a whole toolkit.
  std::vector<std::string> last;
  for (const std::string& folder : program_folders) {
    if (FindLibrary(folder, "libnvrtc").empty()) continue;
    const std::vector<ToolchainLayout> layouts = ToolkitsIn(folder);
    const bool is_whole = !layouts.empty() && !layouts.front().include_folders.empty();
    (is_whole ? folders : last).push_back(folder);
  }
  for (std::string& folder : OwnEnvironment()) folders.push_back(std::move(folder));
  const std::string search_path = Environment("PATH");
  for (const std::string_view folder : Pieces(search_path, ":")) {
    folders.push_back(Resolved(fs::path(folder) / "nvcc").parent_path().parent_path());
  }
  folders.insert(folders.end(),
                 {"/usr/local/cuda", "/opt/cuda", Environment("CONDA_PREFIX"),
                  Environment("VIRTUAL_ENV"), CUBIND_BUILD_TOOLKIT, "/usr/local", "/usr"});
  folders.insert(folders.end(), last.begin(), last.end());
  for (const std::string& folder : folders) {
    const std::vector<ToolchainLayout> layouts = ToolkitsIn(folder);
    if (!layouts.empty() && !layouts.front().nvrtc.empty()) return folder;
  }
  return "";
}

}  // namespace cubind
