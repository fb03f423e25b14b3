#include "cache/seal.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <stdexcept>

#include "absl/strings/str_cat.h"

namespace cubind {
namespace {

constexpr char kChecksumFormat = 1;

}  // namespace

std::string Seal::Close(Table table, const Digest& key, absl::string_view payload) const {
  return absl::StrCat(Of(table, key, payload), payload);
}

std::optional<absl::string_view> Seal::Open(Table table, const Digest& key,
                                            absl::string_view sealed) const {
  const size_t size = Digest::kSize + (secret_ ? 0 : sizeof kChecksumFormat);
  if (sealed.size() < size) return std::nullopt;
  const absl::string_view payload = sealed.substr(size);
  if (CRYPTO_memcmp(Of(table, key, payload).data(), sealed.data(), size) != 0) return std::nullopt;
  return payload;
}

std::string Seal::Of(Table table, const Digest& key, absl::string_view payload) const {
  if (!secret_) {
    const char place[] = {kChecksumFormat, static_cast<char>(table)};
    return kChecksumFormat +
           Hasher().Raw({place, sizeof place}).Raw(key.view()).Raw(payload).Finish().bytes();
  }
  const Digest content = Hasher()
                             .Field("shared table", std::string(1, static_cast<char>(table)))
                             .Field("key", key.view())
                             .Field("payload", payload)
                             .Finish();
  std::string signature(Digest::kSize, '\0');
  if (HMAC(EVP_sha256(), secret_->data(), static_cast<int>(secret_->size()),
           reinterpret_cast<const unsigned char*>(content.view().data()), Digest::kSize,
           reinterpret_cast<unsigned char*>(signature.data()), nullptr) == nullptr) {
    throw std::runtime_error("OpenSSL has no HMAC-SHA-256");
  }
  return signature;
}

}  // namespace cubind
