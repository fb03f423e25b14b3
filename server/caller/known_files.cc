#include "server/caller/known_files.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/manifest/virtual_path.h"
#include "cache/keys.h"

namespace cubind {

absl::Status KnownFiles::Add(const v1::Observations& observations) {
  for (const v1::Observation& file : observations.files()) {
    const FileState state = StateOf(file);
    if (!v1::FileKind_IsValid(file.kind()) || (!file.digest().empty() && !state.digest)) {
      return absl::InvalidArgumentError("an observation has a bad kind or digest");
    }
    Add(file.path(), state);
  }
  for (const v1::Listing& listing : observations.listings()) {
    auto& names = listings_[listing.path()];
    for (const std::string& name : listing.names()) names.insert(absl::AsciiStrToLower(name));
  }
  return absl::OkStatus();
}

void KnownFiles::Add(const std::string& path, const FileState& state) {
  const auto [position, is_new] = files_.try_emplace(path, state);
  FileState& known = position->second;
  if (is_new || known.kind != FileKind::kRegular || known.digest) return;
  known.digest = state.digest;
  if (state.kind != FileKind::kRegular) {
    known.kind = state.kind == FileKind::kWithheld ? FileKind::kWithheld : FileKind::kUnreadable;
  }
}

std::optional<FileState> KnownFiles::Find(const std::string& path, bool read) const {
  const auto found = files_.find(path);
  if (found == files_.end())
    return IsAbsentFromListing(path) ? std::optional(FileState()) : std::nullopt;
  FileState state = found->second;
  if (read && state.kind == FileKind::kRegular && !state.digest) return std::nullopt;
  if (!read && state.kind == FileKind::kWithheld) state.kind = FileKind::kRegular;
  return state;
}

bool KnownFiles::IsAbsentFromListing(absl::string_view path) const {
  // The root's listing says nothing about virtual paths.
  for (size_t slash = path.find('/', absl::StartsWith(path, kVirtualPrefix) ? 1 : 0);
       slash != absl::string_view::npos; slash = path.find('/', slash + 1)) {
    const auto listing = listings_.find(path.substr(0, slash + 1));
    if (listing == listings_.end()) continue;
    absl::string_view name = path.substr(slash + 1);
    name = name.substr(0, name.find('/'));
    if (!name.empty() && name != "." && name != ".." &&
        std::ranges::all_of(name, absl::ascii_isascii) &&
        !listing->second.contains(absl::AsciiStrToLower(name))) {
      return true;
    }
  }
  return false;
}

}  // namespace cubind
