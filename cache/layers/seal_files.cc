#include "cache/layers/seal_files.h"

#include <utility>
#include <vector>

#include "base/log.h"
#include "base/net/credential_files.h"
#include "base/status.h"

namespace cubind {
namespace {

constexpr size_t kShortSecret = 16;

absl::StatusOr<std::string> ReadSharedSecret(const char* flag, const std::string& path) {
  CUBIND_ASSIGN_OR_RETURN(std::string secret, ReadSecretFile(flag, path));
  if (secret.empty())
    return absl::InvalidArgumentError(absl::StrCat(flag, ": ", path, " is empty"));
  if (secret.size() < kShortSecret) {
    LogWarning("the secret in " + path + " is short; make one with `openssl rand -hex 32`");
  }
  return secret;
}

}  // namespace

SealFiles::SealFiles(const v1::Layers& setting)
    : secret_{"--shared-cache-secret-file", setting.shared_cache_secret_file()},
      signing_key_{"--signing-key (CUBIND_SIGNING_KEY)", setting.signing_key()},
      trusted_keys_{"--trusted-keys (CUBIND_TRUSTED_KEYS)", setting.trusted_keys()} {}

template <typename Value, typename Reader>
absl::StatusOr<Value> SealFiles::File::ReadAs(Reader read) {
  if (path.empty()) return Value();
  return guard.RunAt(path, [read, flag = flag, path = path]() -> absl::StatusOr<Value> {
    CUBIND_ASSIGN_OR_RETURN(auto value, read(flag, path));
    return Value(std::move(value));
  });
}

absl::StatusOr<SealFiles::Stamps> SealFiles::Look() {
  const auto stamp = [](const char* /*flag*/, const std::string& path) {
    return absl::StatusOr<Stamps::value_type>(FileStamp::OfPath(path));
  };
  Stamps stamps;
  size_t next = 0;
  for (File* file : {&secret_, &signing_key_, &trusted_keys_}) {
    CUBIND_ASSIGN_OR_RETURN(stamps[next++], file->ReadAs<Stamps::value_type>(stamp));
  }
  return stamps;
}

absl::StatusOr<SealFiles::Seals> SealFiles::Read() {
  CUBIND_ASSIGN_OR_RETURN(const std::string secret, secret_.ReadAs<std::string>(ReadSharedSecret));
  CUBIND_ASSIGN_OR_RETURN(
      auto own, signing_key_.ReadAs<std::optional<SignatureKey>>(SignatureKey::ReadPrivate));
  CUBIND_ASSIGN_OR_RETURN(
      auto trusted, trusted_keys_.ReadAs<std::vector<SignatureKey>>(SignatureKey::ReadPublic));
  return Seals{Seal::Signature(secret, std::move(own), std::move(trusted)),
               Seal::Signature(secret)};
}

}  // namespace cubind
