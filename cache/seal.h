#pragma once

#include <optional>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"
#include "cache/store.h"

namespace cubind {

// Vouches for an entry or a list. It covers the table and the key, so a sound record in the wrong
// place fails too. Blobs need none: their key is their digest.
class Seal {
 public:
  // Finds damage.
  static Seal Checksum() { return Seal(std::nullopt); }
  // For a store that others can write to. Finds forgery too, unless the secret is empty.
  static Seal Signature(std::string secret) { return Seal(std::move(secret)); }

  std::string Close(Table table, const Digest& key, absl::string_view payload) const;
  // The payload within `sealed`, if the seal holds.
  std::optional<absl::string_view> Open(Table table, const Digest& key,
                                        absl::string_view sealed) const;

  bool is_signature() const { return secret_.has_value(); }
  bool has_secret() const { return secret_ && !secret_->empty(); }

 private:
  explicit Seal(std::optional<std::string> secret) : secret_(std::move(secret)) {}
  std::string Of(Table table, const Digest& key, absl::string_view payload) const;

  std::optional<std::string> secret_;
};

}  // namespace cubind
