#include "cache/seal.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <cstdint>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace cubind {
namespace {

constexpr char kChecksumFormat = 1;
// It starts a record that a key has signed, and what the key signs. An HMAC never does.
constexpr absl::string_view kSignedMark = "cubind signature 1\n";

std::string ChecksumOf(Table table, const Digest& key, absl::string_view payload) {
  const char place[] = {kChecksumFormat, static_cast<char>(table)};
  return kChecksumFormat +
         Hasher().Raw({place, sizeof place}).Raw(key.view()).Raw(payload).Finish().bytes();
}

Digest ContentOf(Table table, const Digest& key, absl::string_view payload) {
  return Hasher()
      .Field("shared table", std::string(1, static_cast<char>(table)))
      .Field("key", key.view())
      .Field("payload", payload)
      .Finish();
}

// What stands before the HMAC if a key has signed. docs/internals/formats.md has the bytes.
struct KeySignature {
  static constexpr size_t kHeadSize = SignatureKey::kIdSize + 2;

  // Both fields are empty if `sealed` starts with none.
  static KeySignature TakeFrom(absl::string_view& sealed) {
    absl::string_view rest = sealed;
    if (!absl::ConsumePrefix(&rest, kSignedMark) || rest.size() < kHeadSize) return {};
    const size_t size =
        static_cast<uint8_t>(rest[kHeadSize - 2]) | static_cast<uint8_t>(rest[kHeadSize - 1]) << 8;
    if (rest.size() < kHeadSize + size) return {};
    sealed = rest.substr(kHeadSize + size);
    return {rest.substr(0, SignatureKey::kIdSize), rest.substr(kHeadSize, size)};
  }

  std::string Encoded() const {
    const char size[] = {static_cast<char>(bytes.size()), static_cast<char>(bytes.size() >> 8)};
    return absl::StrCat(kSignedMark, signer, absl::string_view(size, sizeof size), bytes);
  }

  absl::string_view signer;
  absl::string_view bytes;
};

}  // namespace

Seal Seal::Signature(std::string secret, std::optional<SignatureKey> own,
                     std::vector<SignatureKey> trusted) {
  Seal seal;
  seal.secret_ = std::move(secret);
  seal.trusted_ = std::move(trusted);
  if (own) seal.trusted_.push_back(*own);
  seal.own_ = std::move(own);
  return seal;
}

std::string Seal::Close(Table table, const Digest& key, absl::string_view payload) const {
  if (!secret_) return absl::StrCat(ChecksumOf(table, key, payload), payload);
  const Digest content = ContentOf(table, key, payload);
  if (!own_) return absl::StrCat(CodeOf(content), payload);
  const std::string signature = own_->Sign(absl::StrCat(kSignedMark, content.view()));
  if (signature.empty()) throw std::runtime_error("OpenSSL cannot sign");
  return absl::StrCat(KeySignature{own_->id(), signature}.Encoded(), CodeOf(content), payload);
}

std::optional<absl::string_view> Seal::Open(Table table, const Digest& key,
                                            absl::string_view sealed) const {
  const KeySignature signature = secret_ ? KeySignature::TakeFrom(sealed) : KeySignature();
  const size_t size = Digest::kSize + (secret_ ? 0 : sizeof kChecksumFormat);
  if (sealed.size() < size) return std::nullopt;
  const absl::string_view payload = sealed.substr(size);
  const auto starts_with = [&](const std::string& code) {
    return CRYPTO_memcmp(code.data(), sealed.data(), size) == 0;
  };
  if (!secret_) {
    return starts_with(ChecksumOf(table, key, payload)) ? std::optional(payload) : std::nullopt;
  }
  const Digest content = ContentOf(table, key, payload);
  // Anyone can make the code of an empty secret.
  if ((has_secret() || trusted_.empty()) && starts_with(CodeOf(content))) return payload;
  const auto has_signed = [&](const SignatureKey& signer) {
    return signer.id() == signature.signer &&
           signer.Verifies(absl::StrCat(kSignedMark, content.view()), signature.bytes);
  };
  return std::ranges::any_of(trusted_, has_signed) ? std::optional(payload) : std::nullopt;
}

std::string Seal::Suspicion() const {
  if (trusted_.empty()) return "signed with another --shared-cache-secret-file";
  return absl::StrCat("not signed with a key of --trusted-keys (CUBIND_TRUSTED_KEYS)",
                      has_secret() ? ", nor with this --shared-cache-secret-file" : "");
}

std::string Seal::CodeOf(const Digest& content) const {
  const std::string secret = secret_.value_or("");
  std::string code(Digest::kSize, '\0');
  if (HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
           reinterpret_cast<const unsigned char*>(content.view().data()), Digest::kSize,
           reinterpret_cast<unsigned char*>(code.data()), nullptr) == nullptr) {
    throw std::runtime_error("OpenSSL has no HMAC-SHA-256");
  }
  return code;
}

}  // namespace cubind
