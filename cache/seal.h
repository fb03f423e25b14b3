#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "cache/signature_key.h"
#include "cache/store.h"

namespace cubind {

// Vouches for an entry or a list. It covers the table and the key, so a sound record in the wrong
// place fails too. Blobs need none: their key is their digest.
class Seal {
 public:
  // Finds damage.
  static Seal Checksum() { return {}; }
  // For a store that others can write to. It signs with the secret and with `own`, and takes what
  // one of those or of `trusted` has signed. With none of the three, it only finds damage.
  static Seal Signature(std::string secret, std::optional<SignatureKey> own = std::nullopt,
                        std::vector<SignatureKey> trusted = {});

  std::string Close(Table table, const Digest& key, absl::string_view payload) const;
  // The payload within `sealed`, if the seal holds.
  std::optional<absl::string_view> Open(Table table, const Digest& key,
                                        absl::string_view sealed) const;

  bool is_signature() const { return secret_.has_value(); }
  bool finds_forgery() const { return has_secret() || !trusted_.empty(); }
  // False with public keys alone: it would not take what it had closed.
  bool can_sign() const { return own_ || has_secret() || trusted_.empty(); }
  // What may be wrong with a record that fails, beside damage. It follows "is".
  std::string Suspicion() const;

 private:
  Seal() = default;
  bool has_secret() const { return secret_ && !secret_->empty(); }
  std::string CodeOf(const Digest& content) const;

  std::optional<std::string> secret_;
  std::optional<SignatureKey> own_;
  std::vector<SignatureKey> trusted_;  // With `own_`.
};

}  // namespace cubind
