#pragma once

#include <cstdint>
#include <cstring>
#include <optional>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

// Reads binary data that cannot be trusted. A read that passes the end gives nothing.

namespace cubind {

inline std::optional<absl::string_view> Slice(absl::string_view data, uint64_t offset,
                                              uint64_t size) {
  if (offset > data.size() || size > data.size() - offset) return std::nullopt;
  return data.substr(offset, size);
}

template <typename T>
std::optional<T> ReadAt(absl::string_view data, uint64_t offset) {
  const std::optional<absl::string_view> bytes = Slice(data, offset, sizeof(T));
  if (!bytes) return std::nullopt;
  T value;
  std::memcpy(&value, bytes->data(), sizeof value);
  return value;
}

// The message follows the name of the data.
inline absl::Status Damaged(absl::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat("is damaged or cut short: ", what));
}

}  // namespace cubind
