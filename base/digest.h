#pragma once

#include <openssl/sha.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"

namespace cubind {

// A SHA-256.
class Digest {
 public:
  static constexpr size_t kSize = 32;

  static Digest Of(absl::string_view data);
  // Takes the raw bytes of a digest. Returns nothing if there are not exactly kSize.
  static std::optional<Digest> FromBytes(absl::string_view bytes);

  absl::string_view view() const { return {bytes_.data(), kSize}; }
  std::string bytes() const { return {bytes_.data(), kSize}; }
  std::string Hex() const;

  bool operator==(const Digest&) const = default;
  bool operator<(const Digest& other) const { return view() < other.view(); }

  template <typename State>
  friend State AbslHashValue(State state, const Digest& digest) {
    return State::combine_contiguous(std::move(state), digest.bytes_.data(), kSize);
  }

 private:
  friend class Hasher;
  std::array<char, kSize> bytes_{};
};

// Computes a Digest piece by piece.
class Hasher {
 public:
  Hasher();

  Hasher& Raw(absl::string_view data);
  // Adds 8 bytes, little-endian.
  Hasher& Number(uint64_t value);
  // Adds a tagged field. Both parts carry their length, so no two sequences of fields collide.
  Hasher& Field(absl::string_view tag, absl::string_view value);

  Digest Finish();

 private:
  SHA256_CTX context_{};
};

}  // namespace cubind
