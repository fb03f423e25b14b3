#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/plain/files.h"

namespace cubind {

// As ReadWholeFile. Fails with OUT_OF_RANGE if it has more than `max_size` bytes.
absl::StatusOr<std::string> ReadFile(const std::string& path, uint64_t max_size = kAnySize);

// Replaces the file in one step, so that no reader sees a part of it. A device or pipe is
// written to directly.
absl::Status WriteFile(const std::string& path, absl::string_view data);

// Makes the folder and its parents. What it makes last is private to this user.
absl::Status MakePrivateFolder(const std::string& path);

// The path with symlinks and ".." resolved, or nothing if it does not exist.
std::optional<std::string> RealPath(const std::string& path);

// A path to what this process holds open as `fd`, whatever became of its own name.
std::string PathOfDescriptor(int fd);

// Everything up to and including the last '/', or "" if there is none.
absl::string_view FolderOf(absl::string_view path);
absl::string_view FileNameOf(absl::string_view path);

}  // namespace cubind
