#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

struct evp_pkey_st;

namespace cubind {

// A public key, or a private one, of any kind that OpenSSL can sign with. Thread-safe.
class SignatureKey {
 public:
  static constexpr size_t kIdSize = 8;

  // Both read PEM, and fail as base/net/credential_files.h says.
  static absl::StatusOr<SignatureKey> ReadPrivate(absl::string_view flag, const std::string& path);
  static absl::StatusOr<std::vector<SignatureKey>> ReadPublic(absl::string_view flag,
                                                              const std::string& path);

  // Equal for a private key and its public one. It only saves trying every key.
  const std::string& id() const { return id_; }
  // Empty if it cannot sign.
  std::string Sign(absl::string_view message) const;
  bool Verifies(absl::string_view message, absl::string_view signature) const;

 private:
  explicit SignatureKey(std::shared_ptr<evp_pkey_st> key);
  absl::Status CheckFitness(absl::string_view flag, const std::string& path) const;

  std::shared_ptr<evp_pkey_st> key_;
  std::string id_;
};

}  // namespace cubind
