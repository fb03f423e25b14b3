#include "client/service/files/mapped_source.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/cuda/options.h"
#include "base/manifest/held_names.h"
#include "base/manifest/virtual_path.h"
#include "base/os/file.h"
#include "base/os/random_names.h"
#include "base/plain/memory_folders.h"

namespace cubind {
namespace {

bool IsAbsolute(absl::string_view path) { return absl::StartsWith(path, "/"); }

std::string WithSlash(absl::string_view folder) {
  return absl::StrCat(folder, absl::EndsWith(folder, "/") ? "" : "/");
}

// CuPy names a program after a digest of its text, its target and more. Such a name says nothing
// that the key does not, and would keep `cubind warm` from carrying it to another target.
std::string WithoutDigest(absl::string_view file_name) {
  constexpr size_t kShortestDigest = 32;
  const size_t length = file_name.find_first_not_of("0123456789abcdef");
  if (length < kShortestDigest || length == absl::string_view::npos) return std::string(file_name);
  return absl::StrCat(std::string(length, '0'), file_name.substr(length));
}

}  // namespace

MappedSource::MappedSource(const SourceSpec& spec, std::string working_directory, Naming naming)
    : spec_(spec), working_directory_(std::move(working_directory)), naming_(naming) {
  const std::vector<Option> options = ParseOptions(spec.options);
  has_line_tables_ = HasOption(options, Option::Kind::kDebug);
  if (naming_ == Naming::kAsTyped && has_line_tables_) naming_ = Naming::kReal;
  name_without_draws_ = NameWithoutDraws();
  const std::string file_name(FileNameOf(name_without_draws_));
  // A mere label, such as "saxpy.cu", is the same everywhere as it stands.
  const bool is_label = !spec.is_file && spec.name == file_name;
  const std::string folder_name = is_label ? "" : Map(kSourceLabel, FolderOf(spec.name), spec.name);
  message_.set_name(folders_.empty() ? spec.name : folder_name + WithoutDigest(file_name));
  message_.mutable_text()->set_digest(spec.text.digest().bytes());
  for (const SourceSpec::Header& header : spec.headers) {
    v1::Header& added = *message_.add_headers();
    added.set_name(header.name);
    added.mutable_text()->set_digest(header.text.digest().bytes());
  }
  message_.mutable_name_expressions()->Add(spec.name_expressions.begin(),
                                           spec.name_expressions.end());
  message_.set_strict(spec.strict);

  for (const Option& option : options) {
    // -I- is no folder: it splits the search path.
    if (option.kind == Option::Kind::kIncludeFolder && !option.value.empty() &&
        option.value != "-") {
      const std::string spelling = WithSlash(option.value);
      const std::string& folder = include_folders_.emplace_back(
          Map(absl::StrCat("include", include_folders_.size()), spelling, option.value));
      message_.add_options(absl::StrCat(
          "--include-path=", folder == spelling ? option.value : absl::StripSuffix(folder, "/")));
    } else if (option.kind == Option::Kind::kPreInclude) {
      const std::string label = absl::StrCat("preinclude", pre_includes_.size());
      message_.add_options("--pre-include=" +
                           pre_includes_.emplace_back(IsAbsolute(option.value)
                                                          ? MapFile(label, option.value)
                                                          : option.value));
    } else {
      message_.mutable_options()->Add(option.words.begin(), option.words.end());
    }
  }

  uses_working_directory_ = naming_ == Naming::kReal || !IsAbsolute(message_.name()) ||
                            !spec.headers.empty() ||
                            !std::ranges::all_of(pre_includes_, IsAbsolute) ||
                            !std::ranges::all_of(include_folders_, IsAbsolute);
  if (naming_ == Naming::kReal) {
    message_.set_working_directory(WorkingDirectory());
  } else {
    folders_.push_back({kWorkingDirectoryLabel, VirtualFolder(kWorkingDirectoryLabel)});
    message_.set_working_directory(folders_.back().virtual_name);
  }
}

std::optional<std::string> MappedSource::Resolve(absl::string_view path) const {
  // NVRTC stats it in every compile. Whether it is also the source's folder must not split entries.
  if (!uses_working_directory_ && (path == "." || path == message_.working_directory())) {
    return std::nullopt;
  }
  if (path.empty() || absl::StrContains(path, '\0')) return std::nullopt;
  if (path == message_.name()) return Anchor(spec_.name);
  if (!absl::StartsWith(path, kVirtualPrefix)) return Anchor(std::string(path));
  for (const Folder& folder : folders_) {
    absl::string_view rest = path;
    if (!absl::ConsumePrefix(&rest, folder.virtual_name)) continue;
    if (!rest.empty() && !absl::ConsumePrefix(&rest, "/")) break;
    return Anchor(absl::StrCat(folder.spelling.empty() ? "./" : folder.spelling, rest));
  }
  return std::nullopt;
}

std::string MappedSource::InUserTerms(absl::string_view text) const {
  if (!absl::StrContains(text, kVirtualPrefix)) return std::string(text);
  std::vector<std::pair<std::string, std::string>> names = {{message_.name(), spec_.name}};
  for (const Folder& folder : folders_) {
    names.emplace_back(folder.virtual_name + "/", folder.spelling);
    names.emplace_back(folder.virtual_name, folder.spelling.empty() ? "." : folder.spelling);
  }
  return absl::StrReplaceAll(text, names);
}

std::vector<v1::RealName> MappedSource::RealNames() const {
  std::vector<v1::RealName> names;
  const auto add = [&](const std::string& label, const std::string& name, const std::string& held) {
    v1::RealName& added = names.emplace_back();
    added.set_label(label);
    added.set_name(name);
    added.set_held(held);
  };
  for (const Folder& folder : folders_) {
    if (folder.label == kWorkingDirectoryLabel) {
      const std::string here = WorkingDirectory();
      add(folder.label, here, here);
    } else {
      add(folder.label, folder.typed, HeldName(folder.typed));
    }
  }
  // In a folder that was drawn at random, a digest only tells the symbols of two programs apart.
  const std::string& name = name_without_draws_;
  const bool is_temporary = absl::EndsWith(FolderOf(name), "*/");
  add(kFileNameLabel, "",
      is_temporary ? WithoutDigest(FileNameOf(name)) : std::string(FileNameOf(name)));
  add(kUnitLabel, "", UnitName());
  return names;
}

bool MappedSource::Meets(const PathCondition& condition, bool accepts_paths) const {
  if (condition.label == kRealNamesLabel) return true;
  if (accepts_paths && condition.label != kUnitLabel) return true;
  return std::ranges::any_of(RealNames(), [&](const v1::RealName& own) {
    return own.label() == condition.label && own.held() == condition.name;
  });
}

bool MappedSource::DiffersAsTyped() const {
  return naming_ == Naming::kVirtual &&
         (has_line_tables_ || std::ranges::any_of(folders_, [](const Folder& folder) {
            return folder.label != kWorkingDirectoryLabel && !IsAbsolute(folder.spelling);
          }));
}

// NVRTC also matches the paths that it tries against the names of in-memory headers. A folder
// that could be a part of such a name keeps its own.
bool MappedSource::MayMap(absl::string_view spelling) const {
  // A folder in memory has one name everywhere.
  if (MemoryFolders::Covers({spelling.data(), spelling.size()})) return false;
  if (naming_ == Naming::kReal) return false;
  if (naming_ == Naming::kAsTyped && !IsAbsolute(spelling)) return false;
  return std::ranges::all_of(spec_.headers, [&](const SourceSpec::Header& header) {
    return IsAbsolute(spelling) && !IsAbsolute(header.name);
  });
}

std::string MappedSource::Map(absl::string_view label, absl::string_view spelling,
                              absl::string_view typed) {
  if (!MayMap(spelling)) return std::string(spelling);
  folders_.push_back(
      {std::string(label), VirtualFolder(label), std::string(spelling), std::string(typed)});
  return folders_.back().virtual_name + "/";
}

std::string MappedSource::MapFile(absl::string_view label, absl::string_view path) {
  return absl::StrCat(Map(label, FolderOf(path), FolderOf(path)), FileNameOf(path));
}

std::string MappedSource::Anchor(std::string path) const {
  if (working_directory_.empty() || IsAbsolute(path)) return path;
  return WithSlash(working_directory_) + path;
}

std::string MappedSource::WorkingDirectory() const { return RealPath(Anchor(".")).value_or("/"); }

std::string MappedSource::NameWithoutDraws() const {
  // A program keeps the file that line tables name, for its debugger.
  if (has_line_tables_ || absl::StrContains(spec_.name, '*')) return spec_.name;
  const std::string name = WithoutRandomNames(Anchor(spec_.name));
  size_t start = 0;
  for (auto added = std::ranges::count(name, '/') - std::ranges::count(spec_.name, '/'); added > 0;
       --added) {
    start = name.find('/', start) + 1;
  }
  return name.substr(start);
}

std::string MappedSource::HeldName(const std::string& typed) const {
  const std::string& name = name_without_draws_;
  if (typed == spec_.name) return name;
  // Both names have the same slashes. Go along them for as long as `typed` is the source's.
  const std::string folder = WithSlash(typed);
  size_t real_end = 0;
  size_t end = 0;
  while (true) {
    const size_t next = spec_.name.find('/', real_end) + 1;
    if (next == 0 || folder.compare(0, next, spec_.name, 0, next) != 0) break;
    real_end = next;
    end = name.find('/', end) + 1;
  }
  return name.substr(0, end) + folder.substr(real_end);
}

// A library's own label says which unit it is, wherever the program runs.
std::string MappedSource::UnitName() const {
  Hasher hasher;
  hasher.Field("name", spec_.name);
  for (const std::string& word : spec_.options) hasher.Field("option", word);
  const bool is_own_label = !spec_.is_file && !spec_.strict && FolderOf(spec_.name).empty();
  if (!IsAbsolute(spec_.name) && !is_own_label) hasher.Field("folder", WorkingDirectory());
  return hasher.Finish().Hex();
}

}  // namespace cubind
