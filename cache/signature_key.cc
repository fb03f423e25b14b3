#include "cache/signature_key.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/x509.h>

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/digest.h"
#include "base/net/credential_files.h"
#include "base/status.h"

namespace cubind {
namespace {

// That of RSA with 2,048 bits.
constexpr int kLeastSecurityBits = 112;

using DigestContext = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;

const unsigned char* Unsigned(absl::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

// Null if the key cannot do that. Some kinds, such as Ed25519, allow no choice of digest.
DigestContext StartWith(EVP_PKEY* key, decltype(&EVP_DigestSignInit) start) {
  for (const EVP_MD* digest : {EVP_sha256(), static_cast<const EVP_MD*>(nullptr)}) {
    DigestContext context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    if (context && start(context.get(), nullptr, digest, nullptr, key) == 1) return context;
  }
  return {nullptr, EVP_MD_CTX_free};
}

}  // namespace

SignatureKey::SignatureKey(std::shared_ptr<evp_pkey_st> key) : key_(std::move(key)) {
  // A file may hold a point on a curve in a shorter form.
  EVP_PKEY_set_utf8_string_param(key_.get(), OSSL_PKEY_PARAM_EC_POINT_CONVERSION_FORMAT,
                                 OSSL_PKEY_EC_POINT_CONVERSION_FORMAT_UNCOMPRESSED);
  unsigned char* encoded = nullptr;
  const size_t size = std::max(i2d_PUBKEY(key_.get(), &encoded), 0);
  id_ = Digest::Of({reinterpret_cast<const char*>(encoded), size}).bytes().substr(0, kIdSize);
  OPENSSL_free(encoded);
}

absl::StatusOr<SignatureKey> SignatureKey::ReadPrivate(absl::string_view flag,
                                                       const std::string& path) {
  CUBIND_ASSIGN_OR_RETURN(std::shared_ptr<EVP_PKEY> parsed, ReadPrivateKey(flag, path));
  SignatureKey key(std::move(parsed));
  CUBIND_RETURN_IF_ERROR(key.CheckFitness(flag, path));
  if (key.Verifies("trial", key.Sign("trial"))) return key;
  return absl::InvalidArgumentError(absl::StrCat(flag, ": ", path, " has a damaged key"));
}

absl::StatusOr<std::vector<SignatureKey>> SignatureKey::ReadPublic(absl::string_view flag,
                                                                   const std::string& path) {
  CUBIND_ASSIGN_OR_RETURN(const auto parsed, ReadPublicKeys(flag, path));
  std::vector<SignatureKey> keys;
  for (const std::shared_ptr<EVP_PKEY>& key : parsed) {
    keys.push_back(SignatureKey(key));
    CUBIND_RETURN_IF_ERROR(keys.back().CheckFitness(flag, path));
  }
  return keys;
}

absl::Status SignatureKey::CheckFitness(absl::string_view flag, const std::string& path) const {
  const absl::Cleanup forget_errors = ERR_clear_error;
  const bool is_for_signing = StartWith(key_.get(), EVP_DigestVerifyInit) != nullptr;
  if (is_for_signing && EVP_PKEY_get_security_bits(key_.get()) >= kLeastSecurityBits) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      flag, ": ", path, " has a key that is ", is_for_signing ? "too short" : "not for signing",
      "; make one with `openssl genpkey -algorithm ed25519`"));
}

std::string SignatureKey::Sign(absl::string_view message) const {
  const absl::Cleanup forget_errors = ERR_clear_error;
  const DigestContext context = StartWith(key_.get(), EVP_DigestSignInit);
  size_t size = std::max(EVP_PKEY_get_size(key_.get()), 0);
  std::string signature(size, '\0');
  const bool is_signed =
      context && EVP_DigestSign(context.get(), reinterpret_cast<unsigned char*>(signature.data()),
                                &size, Unsigned(message), message.size()) == 1;
  return signature.substr(0, is_signed ? size : 0);
}

bool SignatureKey::Verifies(absl::string_view message, absl::string_view signature) const {
  const absl::Cleanup forget_errors = ERR_clear_error;
  const DigestContext context = StartWith(key_.get(), EVP_DigestVerifyInit);
  return context && EVP_DigestVerify(context.get(), Unsigned(signature), signature.size(),
                                     Unsigned(message), message.size()) == 1;
}

}  // namespace cubind
