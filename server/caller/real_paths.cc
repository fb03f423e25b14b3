#include "server/caller/real_paths.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/cuda/options.h"
#include "base/manifest/held_names.h"
#include "base/manifest/virtual_path.h"
#include "base/os/file.h"
#include "base/plain/memory_folders.h"
#include "base/text.h"

namespace cubind {
namespace {

bool Covers(const RealPaths::Folder& folder, absl::string_view path) {
  return absl::StartsWith(path, folder.prefix) && IsAbsolute(path) == IsAbsolute(folder.prefix);
}

}  // namespace

bool RealPaths::Folder::is_toolkit() const { return ToolkitHeaders::IsVirtualPath(virtual_name); }

RealPaths::RealPaths(const Job& job, RealNames names, absl::Span<const absl::string_view> texts)
    : names_(std::move(names)) {
  if (!job.task.has_compile()) return;
  const records::Compile& compile = job.task.compile();
  program_ = virtual_program_ = compile.name();
  working_directory_ = compile.working_directory();
  // Without real names, line tables must not get the virtual one.
  if (absl::StartsWith(working_directory_, kVirtualPrefix) &&
      HasOption(OptionsOf(job.task), Option::Kind::kDebug)) {
    working_directory_ = "/";
  }
  for (const v1::RealName& real : names_) {
    std::string prefix = real.name();
    if (real.label() == kFileNameLabel || real.label() == kUnitLabel) continue;
    if (real.label() == kWorkingDirectoryLabel) {
      working_directory_ = real.name();
      continue;
    }
    if (real.label() == kSourceLabel) {
      prefix = std::string(FolderOf(real.name()));
      program_ = job.is_stand_in ? absl::StrCat(prefix, FileNameOf(virtual_program_)) : real.name();
    } else if (!absl::EndsWith(prefix, "/")) {
      prefix += '/';
    }
    folders_.push_back({real.label(), VirtualFolder(real.label()), std::move(prefix)});
  }
  AddAnchored(job.task);
  AddToolkit(job, texts);
  std::ranges::stable_sort(folders_, std::greater(), [](const Folder& folder) {
    return std::pair(folder.is_toolkit(), folder.prefix.size());
  });
  AddRoutinePaths(compile);
}

void RealPaths::AddAnchored(const records::Task& task) {
  const std::string& virtual_name = task.compile().working_directory();
  const std::string here = absl::StrCat(absl::StripSuffix(working_directory_, "/"), "/");
  bool has_relative_path = !IsAbsolute(program_);
  for (const Folder& folder : std::vector(folders_)) {
    if (IsAbsolute(folder.prefix)) continue;
    has_relative_path = true;
    folders_.push_back({folder.label, folder.virtual_name, here + folder.prefix, true});
  }
  for (const records::Header& header : task.compile().headers()) {
    has_relative_path |= !IsAbsolute(header.name());
  }
  for (const Option& option : OptionsOf(task)) {
    has_relative_path |=
        (option.kind == Option::Kind::kIncludeFolder || option.kind == Option::Kind::kPreInclude) &&
        !IsAbsolute(option.value);
  }
  if (has_relative_path && NameOf(kWorkingDirectoryLabel) != nullptr) {
    folders_.push_back({kWorkingDirectoryLabel, virtual_name, here, true});
  }
}

// Where a path of the client's could lead into the toolkit's folder, which may be on another disk,
// that gets a spelling of its own.
void RealPaths::AddToolkit(const Job& job, absl::Span<const absl::string_view> texts) {
  if (!job.toolchain || !job.task.compile().toolkit_headers()) return;
  const std::vector<std::string>& toolkit = job.toolchain->headers.folders;
  const bool meets_client = std::ranges::any_of(toolkit, [&](const std::string& folder) {
    const auto names_it = [&](absl::string_view text) { return Mentions(text, folder); };
    const auto overlaps = [&](const Folder& own) {
      return Covers(own, folder + "/") || absl::StartsWith(own.prefix, folder);
    };
    return names_it(program_) || std::ranges::any_of(texts, names_it) ||
           std::ranges::any_of(folders_, overlaps);
  });
  for (size_t i = 0; i < toolkit.size(); ++i) {
    const std::string name = ToolkitHeaders::VirtualFolderAt(i);
    folders_.push_back({name.substr(kVirtualPrefix.size()), name,
                        absl::StrCat(meets_client ? "/." : "", toolkit[i], "/")});
  }
}

// NVRTC makes the program's folder absolute, and newer releases the names of in-memory files too.
void RealPaths::AddRoutinePaths(const records::Compile& compile) {
  const std::filesystem::path here = working_directory_;
  const auto add = [&](absl::string_view name, absl::string_view virtual_name) {
    const std::filesystem::path full = here / std::string(name);
    for (const std::filesystem::path& path : {full, full.lexically_normal()}) {
      routine_paths_.try_emplace(absl::StripSuffix(path.native(), "/"),
                                 absl::StripSuffix(virtual_name, "/"));
    }
  };
  const auto virtual_of = [&](absl::string_view name) {
    return IsAbsolute(name) ? std::string(name)
                            : absl::StrCat(compile.working_directory(), "/", name);
  };
  routine_paths_["."] = ".";
  if (!FolderOf(program_).empty()) add(FolderOf(program_), virtual_of(FolderOf(virtual_program_)));
  routine_paths_.try_emplace(working_directory_, compile.working_directory());
  add(working_directory_, compile.working_directory());
  add(program_, virtual_of(virtual_program_));
  for (const records::Header& header : compile.headers()) {
    add(header.name(), virtual_of(header.name()));
  }
}

const v1::RealName* RealPaths::NameOf(absl::string_view label) const {
  const auto found = std::ranges::find(names_, label, &v1::RealName::label);
  return found == names_.end() ? nullptr : &*found;
}

const RealPaths::Folder* RealPaths::FolderOfVirtual(absl::string_view path) const {
  const auto found = std::ranges::find_if(folders_, [&](const Folder& folder) {
    absl::string_view rest = path;
    return !folder.is_anchored && absl::ConsumePrefix(&rest, folder.virtual_name) &&
           (rest.empty() || rest[0] == '/');
  });
  return found == folders_.end() ? nullptr : &*found;
}

std::string RealPaths::RealOf(absl::string_view virtual_path) const {
  if (virtual_path == virtual_program_) return program_;
  const Folder* folder = FolderOfVirtual(virtual_path);
  if (folder == nullptr) return std::string(virtual_path);
  const absl::string_view rest = virtual_path.substr(folder->virtual_name.size());
  if (!rest.empty()) return absl::StrCat(folder->prefix, rest.substr(1));
  const bool is_as_typed = !folder->is_toolkit() && folder->label != kSourceLabel;
  return is_as_typed ? NameOf(folder->label)->name()
                     : std::string(absl::StripSuffix(folder->prefix, "/"));
}

std::vector<std::string> RealPaths::VirtualsOf(const v1::Probe& probe) const {
  const std::string& path = probe.path();
  if (path == program_) return {virtual_program_};
  if (const auto routine = routine_paths_.find(path);
      routine != routine_paths_.end() && !probe.read()) {
    return {routine->second};
  }
  if (absl::StartsWith(path, kVirtualPrefix) || MemoryFolders::Covers(path)) return {path};
  std::vector<std::string> paths;
  for (const Folder& folder : folders_) {
    if (!Covers(folder, path)) continue;
    paths.push_back(absl::StrCat(folder.virtual_name, "/", path.substr(folder.prefix.size())));
    if (folder.is_toolkit()) return paths;
  }
  paths.push_back(path);
  return paths;
}

void RealPaths::MakeReal(worker::Job& order) const {
  if (!order.has_compile()) return;
  order.mutable_compile()->set_name(program_);
  order.mutable_compile()->set_working_directory(working_directory_);
  for (std::string& word : *order.mutable_options()) {
    for (const absl::string_view start : {"--include-path=", "--pre-include="}) {
      if (absl::StartsWith(word, start))
        word = absl::StrCat(start, RealOf(word.substr(start.size())));
    }
  }
}

std::string RealPaths::InVirtualTerms(absl::string_view log, const records::Recipe& recipe) const {
  if (log.empty()) return "";
  std::vector<std::pair<std::string, std::string>> names;
  const auto add = [&](const std::string& virtual_path) {
    const std::string real = RealOf(virtual_path);
    if (real.empty() || !Mentions(log, real)) return;
    if (IsAbsolute(real)) {
      names.emplace_back(real, virtual_path);
      return;
    }
    // The lines of code that a log quotes have such names too.
    for (const auto& [before, after] : {std::pair("\n", "("),
                                        {"\n", ":"},
                                        {" of ", "\n"},
                                        {" of ", ")"},
                                        {" of \"", "\""},
                                        {": \"", "\""}}) {
      names.emplace_back(absl::StrCat(before, real, after),
                         absl::StrCat(before, virtual_path, after));
    }
  };
  add(virtual_program_);
  for (const records::Manifest* manifest : {&recipe.client_files(), &recipe.toolkit_files()}) {
    for (const records::File& file : manifest->files()) {
      if (file.kind() == v1::FILE_KIND_REGULAR) add(file.path());
    }
  }
  return absl::StrReplaceAll(absl::StrCat("\n", log), names).substr(1);
}

}  // namespace cubind
