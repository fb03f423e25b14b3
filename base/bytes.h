#pragma once

#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"
#include "base/plain/bytes.h"

namespace cubind {

// BytesAt, for code that has Abseil's string_view.
inline std::optional<absl::string_view> Slice(absl::string_view data, uint64_t offset,
                                              uint64_t size) {
  if (!BytesAt(data, offset, size)) return std::nullopt;
  return data.substr(offset, size);
}

}  // namespace cubind
