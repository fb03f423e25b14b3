#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string_view>

#include "base/plain/strings.h"

// Reads binary data that cannot be trusted. A read that passes the end gives nothing.
namespace cubind {

inline std::optional<std::string_view> BytesAt(AnyText data, uint64_t offset, uint64_t size) {
  if (offset > data.size() || size > data.size() - offset) return std::nullopt;
  return data.substr(offset, size);
}

template <typename T>
std::optional<T> ReadAt(AnyText data, uint64_t offset) {
  const std::optional<std::string_view> bytes = BytesAt(data, offset, sizeof(T));
  if (!bytes) return std::nullopt;
  T value;
  std::memcpy(&value, bytes->data(), bytes->size());
  return value;
}

// What a reader of such data throws. The message follows the name of the data.
struct UnreadableData : std::runtime_error {
  using std::runtime_error::runtime_error;

  static UnreadableData Damaged(std::string_view what) {
    return UnreadableData(Concat("is damaged or cut short: ", what));
  }
};

}  // namespace cubind
