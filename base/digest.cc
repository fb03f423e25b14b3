// OpenSSL's EVP interface loads its providers on first use, which every short-lived client
// would wait for. The plain functions run the same code.
#define OPENSSL_SUPPRESS_DEPRECATED

#include "base/digest.h"

#include <algorithm>
#include <bit>

#include "absl/strings/escaping.h"

namespace cubind {

Digest Digest::Of(absl::string_view data) { return Hasher().Raw(data).Finish(); }

std::optional<Digest> Digest::FromBytes(absl::string_view bytes) {
  if (bytes.size() != kSize) return std::nullopt;
  Digest digest;
  std::copy(bytes.begin(), bytes.end(), digest.bytes_.begin());
  return digest;
}

std::string Digest::Hex() const { return absl::BytesToHexString(view()); }

Hasher::Hasher() { SHA256_Init(&context_); }

Hasher& Hasher::Raw(absl::string_view data) {
  SHA256_Update(&context_, data.data(), data.size());
  return *this;
}

Hasher& Hasher::Number(uint64_t value) {
  static_assert(std::endian::native == std::endian::little);
  SHA256_Update(&context_, &value, sizeof value);
  return *this;
}

Hasher& Hasher::Field(absl::string_view tag, absl::string_view value) {
  return Number(tag.size()).Raw(tag).Number(value.size()).Raw(value);
}

Digest Hasher::Finish() {
  Digest digest;
  SHA256_Final(reinterpret_cast<unsigned char*>(digest.bytes_.data()), &context_);
  return digest;
}

}  // namespace cubind
