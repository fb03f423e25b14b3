#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "absl/strings/string_view.h"
#include "base/digest.h"
#include "cache/store.h"

// A pack is a header, the values, the rows, the buckets and a footer. docs/internals/formats.md
// says more. It is no SST file because RocksDB writes a random session id into each of those.

namespace cubind::pack {

static_assert(std::endian::native == std::endian::little);

inline constexpr absl::string_view kMagic = "cubind pack format ";
inline constexpr int kFormat = 1;
inline constexpr uint64_t kHeaderSize = 32;

// Where one value is. Rows are sorted by key, then table.
struct Row {
  Digest key;
  uint64_t table = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
};

// The rows whose keys fall into one of the equal parts of the key space.
struct Bucket {
  uint64_t first_row = 0;
  uint64_t rows = 0;
  uint64_t check = 0;
};

struct Footer {
  uint64_t rows_offset = 0;
  uint64_t rows = 0;
  uint64_t check = 0;
  // Of all that comes before it.
  Digest checksum;
};

static_assert(sizeof(Row) == 56 && sizeof(Bucket) == 24 && sizeof(Footer) == 56);

template <typename T>
absl::string_view BytesOf(const T* items, size_t count = 1) {
  return {reinterpret_cast<const char*>(items), count * sizeof(T)};
}

inline uint64_t BucketCount(uint64_t rows) { return rows / 4 + 1; }

inline uint64_t BucketOf(const Digest& key, uint64_t buckets) {
  uint64_t start = 0;
  for (const char byte : key.view().substr(0, 4)) start = start << 8 | static_cast<uint8_t>(byte);
  return start * buckets >> 32;
}

inline uint64_t CheckOf(uint64_t number, absl::string_view bytes) {
  uint64_t check = 0;
  std::memcpy(&check, Hasher().Number(number).Raw(bytes).Finish().view().data(), sizeof check);
  return check;
}

}  // namespace cubind::pack
