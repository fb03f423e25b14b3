#pragma once

#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>

#include "base/os/file.h"
#include "base/status.h"

namespace cubind {

// Where a short text first stands in a large file, if it does.
inline absl::StatusOr<std::optional<uint64_t>> FindInFile(const UniqueFd& file,
                                                          absl::string_view text) {
  std::string window(size_t{1} << 20, '\0');
  for (uint64_t offset = 0;; offset += window.size() - text.size()) {
    const ssize_t size =
        pread(file.get(), window.data(), window.size(), static_cast<off_t>(offset));
    if (size < 0) return ErrnoStatus(absl::StatusCode::kUnavailable, "cannot read it");
    if (size == 0) return std::nullopt;
    if (const void* found = memmem(window.data(), size, text.data(), text.size())) {
      return offset + (static_cast<const char*>(found) - window.data());
    }
  }
}

}  // namespace cubind
