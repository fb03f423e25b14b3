#include "base/manifest/manifest.h"

namespace cubind {

void ManifestHasher::Add(absl::string_view path, bool read, const FileState& state) {
  const FileKind kind =
      !read && state.kind == FileKind::kUnreadable ? FileKind::kRegular : state.kind;
  const uint64_t position = count_++;
  const uint64_t first = kind == FileKind::kMissing
                             ? position
                             : first_position_.try_emplace(state.identity, position).first->second;
  hasher_.Number(path.size()).Raw(path).Number(read ? 1 : 0);
  hasher_.Number(static_cast<uint64_t>(kind)).Number(first);
  if (read && kind == FileKind::kRegular) hasher_.Raw(state.digest.value_or(Digest()).view());
}

}  // namespace cubind
