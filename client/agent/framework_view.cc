#include "client/agent/framework_view.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/manifest/digest_memo.h"
#include "base/manifest/virtual_path.h"
#include "client/agent/programs/call_view.h"
#include "client/service/files/observation.h"
#include "client/wire/file_access.h"

namespace cubind::agent {

std::optional<std::string> FrameworkView::Spell(const std::string& path) const {
  if (folders.empty() || !path.starts_with('/')) return std::nullopt;
  absl::string_view rest = path;
  if (!absl::ConsumePrefix(&rest, kVirtualPrefix)) return path;
  const absl::string_view label = rest.substr(0, rest.find('/'));
  const auto folder = folders.find(std::string(label));
  if (folder == folders.end()) return std::nullopt;
  return absl::StrCat(folder->second, rest.substr(label.size()));
}

FileState FrameworkView::Look(const std::string& path, bool read) const {
  if (absl::string_view name = path; absl::ConsumePrefix(&name, CallView::kVariable)) {
    const auto found = variables.find(std::string(name));
    if (found == variables.end()) return {};
    return {FileKind::kRegular, std::hash<std::string>()(path), Digest::Of(found->second)};
  }
  const std::optional<std::string> spelled = Spell(path);
  const std::optional<struct stat> info = spelled ? StatusOfPath(spelled->c_str()) : std::nullopt;
  if (!info) return {};
  FileState state{S_ISDIR(info->st_mode)   ? FileKind::kDirectory
                  : S_ISREG(info->st_mode) ? FileKind::kRegular
                                           : FileKind::kUnreadable,
                  std::hash<std::string>()(absl::StrCat(info->st_dev, " ", info->st_ino))};
  if (!read || state.kind != FileKind::kRegular) return state;
  const absl::StatusOr<Digest> digest = DigestMemo::OfThisUser().DigestOf(*spelled);
  if (!digest.ok()) return {FileKind::kUnreadable, state.identity};
  state.digest = *digest;
  return state;
}

absl::StatusOr<std::vector<v1::Observation>> FrameworkView::ManifestOf(
    const Sightings& seen) const {
  // Whether each is read.
  std::map<std::string, bool> paths;
  for (const SeenFile& file : seen.files) paths[file.path] |= file.is_read;
  for (const std::string& name : seen.variables) {
    paths[CallView::kVariable + name] = variables.contains(name);
  }
  std::vector<v1::Observation> manifest;
  for (const auto& [path, read] : paths) {
    const FileState state = Look(path, read);
    if (read && state.kind == FileKind::kUnreadable) {
      return absl::FailedPreconditionError("an input that is not a readable file; it is " + path);
    }
    manifest.push_back(ObservationOf(path, state));
  }
  // Last, so that the digests too are of what the work saw.
  for (const SeenFile& file : seen.files) {
    const FileAccess access{file.is_read ? FileAccess::Kind::kRead : FileAccess::Kind::kLook,
                            Spell(file.path).value_or(""), file.found};
    if (access.path.empty() || !access.IsCurrent(access.path)) {
      return absl::AbortedError("a file changed while the program ran; it is " + access.path);
    }
  }
  return manifest;
}

}  // namespace cubind::agent
