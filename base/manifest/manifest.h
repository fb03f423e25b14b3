#pragma once

#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "base/digest.h"

namespace cubind {

// Numbered as FileKind in cubind.proto.
enum class FileKind : uint8_t { kMissing, kRegular, kDirectory, kUnreadable, kWithheld };

// What was found at a path.
struct FileState {
  FileKind kind = FileKind::kMissing;
  // Equal for two paths, seen by one observer, exactly when they are one file or folder.
  uint64_t identity = 0;
  // Of a regular file that was read.
  std::optional<Digest> digest;
  // Of a regular file, on the machine that has it.
  uint64_t size = 0;
};

// Digests the record of a compile's look-ups, as Confirmation in cubind.proto specifies. Two
// machines get the same digest exactly when the compiler could not tell them apart.
class ManifestHasher {
 public:
  void Add(absl::string_view path, bool read, const FileState& state);
  Digest Finish() { return hasher_.Finish(); }

 private:
  Hasher hasher_;
  uint64_t count_ = 0;
  absl::flat_hash_map<uint64_t, uint64_t> first_position_;
};

}  // namespace cubind
