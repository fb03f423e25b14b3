#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

struct evp_pkey_st;

namespace cubind {

// Reads certificates, keys, tokens and passwords, however an editor saved them. A failure is
// INVALID_ARGUMENT. It names the flag and the file, and never shows what the file holds.

// The text without a byte-order mark or white space around it. UTF-16 becomes UTF-8.
absl::StatusOr<std::string> ReadSecretFile(absl::string_view flag, const std::string& path);

// PEM text that has at least one certificate.
absl::StatusOr<std::string> ReadCertificates(absl::string_view flag, const std::string& path);

// From PEM text. Of public keys there is at least one.
absl::StatusOr<std::shared_ptr<evp_pkey_st>> ReadPrivateKey(absl::string_view flag,
                                                            const std::string& path);
absl::StatusOr<std::vector<std::shared_ptr<evp_pkey_st>>> ReadPublicKeys(absl::string_view flag,
                                                                         const std::string& path);

// A chain of certificates, and the private key of its first, as PEM text.
struct TlsIdentity {
  static absl::StatusOr<TlsIdentity> Read(absl::string_view chain_flag,
                                          const std::string& chain_path, absl::string_view key_flag,
                                          const std::string& key_path);
  bool operator==(const TlsIdentity&) const = default;

  std::string chain;
  std::string key;
};

// Whether gRPC's metadata can carry it.
bool IsWellFormedToken(absl::string_view token);

}  // namespace cubind
