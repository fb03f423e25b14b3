#include "client/files/mapped_source.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/cuda/options.h"
#include "base/manifest/virtual_path.h"
#include "base/os/file.h"
#include "base/plain/memory_folders.h"
#include "base/text.h"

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

// This only saves compiling twice: ShowsRelativeFolder finds what it misses.
bool ShowsOwnName(absl::string_view text) {
  for (size_t at = text.find("assert("); at != text.npos; at = text.find("assert(", at + 1)) {
    if (at == 0 || (text[at - 1] != '_' && !absl::ascii_isalnum(text[at - 1]))) return true;
  }
  return Mentions(text, "__FILE__");
}

}  // namespace

MappedSource::MappedSource(const SourceSpec& spec, std::string working_directory, Naming naming)
    : spec_(spec), working_directory_(std::move(working_directory)), naming_(naming) {
  const std::vector<Option> options = ParseOptions(spec.options);
  // A mere label, such as "saxpy.cu", is the same everywhere as it stands.
  const bool is_label = !spec.is_file && FolderOf(spec.name).empty();
  if (HasOption(options, Option::Kind::kDebug)) {
    naming_ = Naming::kReal;
  } else if (naming_ == Naming::kVirtual && !is_label && !IsAbsolute(spec.name) &&
             ShowsOwnName(spec.text.data())) {
    naming_ = Naming::kRelativeAsTyped;
  }
  message_.set_name(is_label ? spec.name : MapFile("source", spec.name));
  if (absl::StartsWith(message_.name(), kVirtualPrefix)) {
    message_.set_name(
        absl::StrCat(FolderOf(message_.name()), WithoutDigest(FileNameOf(spec.name))));
  }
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
          Map(absl::StrCat("include", include_folders_.size()), spelling));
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
    message_.set_working_directory(RealPath(Anchor(".")).value_or("/"));
  } else {
    folders_.push_back({VirtualFolder("cwd"), ""});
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

bool MappedSource::ShowsRelativeFolder(const v1::Output& code) const {
  return std::ranges::any_of(folders_, [&](const Folder& folder) {
    if (IsAbsolute(folder.spelling) || folder.virtual_name == message_.working_directory()) {
      return false;
    }
    const std::string& name = folder.virtual_name;
    if (code.format() != v1::FORMAT_PTX) return Mentions(code.data(), name);
    return Mentions(code.data(), absl::StrJoin(std::vector<int>(name.begin(), name.end()), ", "));
  });
}

// NVRTC also matches the paths that it tries against the names of in-memory headers. A folder
// that could be a part of such a name keeps its own.
bool MappedSource::MayMap(absl::string_view spelling) const {
  // A folder in memory has one name everywhere.
  if (MemoryFolders::Covers({spelling.data(), spelling.size()})) return false;
  if (naming_ == Naming::kReal) return false;
  if (naming_ == Naming::kRelativeAsTyped && !IsAbsolute(spelling)) return false;
  return std::ranges::all_of(spec_.headers, [&](const SourceSpec::Header& header) {
    return IsAbsolute(spelling) && !IsAbsolute(header.name);
  });
}

std::string MappedSource::Map(absl::string_view label, absl::string_view spelling) {
  if (!MayMap(spelling)) return std::string(spelling);
  folders_.push_back({VirtualFolder(label), std::string(spelling)});
  return folders_.back().virtual_name + "/";
}

std::string MappedSource::MapFile(absl::string_view label, absl::string_view path) {
  return absl::StrCat(Map(label, FolderOf(path)), FileNameOf(path));
}

std::string MappedSource::Anchor(std::string path) const {
  if (working_directory_.empty() || IsAbsolute(path)) return path;
  return WithSlash(working_directory_) + path;
}

}  // namespace cubind
