#include "base/net/credential_files.h"

#include <iconv.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "base/os/file.h"
#include "base/status.h"
#include "base/text.h"

namespace cubind {
namespace {

constexpr uint64_t kMaxFileSize = uint64_t{4} << 20;
// gRPC allows a call 8 KiB of metadata.
constexpr size_t kMaxTokenSize = 4096;

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using Key = std::shared_ptr<EVP_PKEY>;

absl::Status Refusal(absl::string_view flag, const std::string& path, absl::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat(flag, ": ", path, " ", why));
}

// Windows PowerShell's `>` writes UTF-16. libc has UCS-2 built in, while UTF-16 is a module that
// slim images lack. Text that does not convert stays as it is.
std::string FromUtf16(std::string text) {
  if (!IsUtf16(text)) return text;
  const bool is_big_endian = text[0] == '\xfe' || text[0] == '\0';
  const std::unique_ptr<void, decltype(&iconv_close)> converter(
      iconv_open("UTF-8", is_big_endian ? "UCS-2BE" : "UCS-2LE"), iconv_close);
  std::string utf8(2 * text.size(), '\0');
  char* from = text.data();
  char* to = utf8.data();
  size_t unread = text.size();
  size_t room = utf8.size();
  iconv(converter.get(), &from, &unread, &to, &room);
  return unread == 0 ? utf8.substr(0, utf8.size() - room) : text;
}

Bio Reader(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

// Without it, OpenSSL asks on the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*is_writing*/, void* /*data*/) { return -1; }

Certificate NextCertificate(const Bio& reader) {
  return {PEM_read_bio_X509(reader.get(), nullptr, NoPassphrase, nullptr), X509_free};
}

absl::StatusOr<Key> PrivateKeyIn(const std::string& text, absl::string_view flag,
                                 const std::string& path) {
  const absl::Cleanup forget_errors = ERR_clear_error;
  const Key key(PEM_read_bio_PrivateKey(Reader(text).get(), nullptr, NoPassphrase, nullptr),
                EVP_PKEY_free);
  if (key) return key;
  return Refusal(flag, path,
                 absl::StrContains(text, "ENCRYPTED")
                     ? "has a passphrase; remove it with `openssl pkey`"
                     : "has no private key in PEM format");
}

}  // namespace

absl::StatusOr<std::string> ReadSecretFile(absl::string_view flag, const std::string& path) {
  const absl::StatusOr<std::string> bytes = ReadFile(path, kMaxFileSize);
  if (!bytes.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(flag, ": ", bytes.status().message()));
  }
  return std::string(absl::StripAsciiWhitespace(WithoutByteOrderMark(FromUtf16(*bytes))));
}

absl::StatusOr<std::string> ReadCertificates(absl::string_view flag, const std::string& path) {
  CUBIND_ASSIGN_OR_RETURN(const std::string text, ReadSecretFile(flag, path));
  const absl::Cleanup forget_errors = ERR_clear_error;
  const Bio reader = Reader(text);
  int count = 0;
  while (NextCertificate(reader)) ++count;
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return Refusal(flag, path, "has a certificate that is damaged or cut short");
  }
  if (count == 0) return Refusal(flag, path, "has no certificate in PEM format");
  return text + "\n";
}

absl::StatusOr<Key> ReadPrivateKey(absl::string_view flag, const std::string& path) {
  CUBIND_ASSIGN_OR_RETURN(const std::string text, ReadSecretFile(flag, path));
  return PrivateKeyIn(text, flag, path);
}

absl::StatusOr<std::vector<Key>> ReadPublicKeys(absl::string_view flag, const std::string& path) {
  CUBIND_ASSIGN_OR_RETURN(std::string text, ReadSecretFile(flag, path));
  if (absl::StrContains(text, "PRIVATE KEY-----")) {
    return Refusal(flag, path, "has a private key; give what `openssl pkey -pubout` makes of it");
  }
  // `cat` joins files as they are, with a byte-order mark or without a last newline.
  absl::StrReplaceAll({{"\xef\xbb\xbf", ""}}, &text);
  absl::StrReplaceAll({{"----------BEGIN", "-----\n-----BEGIN"}}, &text);
  const absl::Cleanup forget_errors = ERR_clear_error;
  const Bio reader = Reader(text);
  std::vector<Key> keys;
  unsigned char* encoded = nullptr;
  long size = 0;  // NOLINT(google-runtime-int)
  while (PEM_bytes_read_bio(&encoded, &size, nullptr, PEM_STRING_PUBLIC, reader.get(), NoPassphrase,
                            nullptr) == 1) {
    const unsigned char* next = encoded;
    keys.emplace_back(d2i_PUBKEY(nullptr, &next, size), EVP_PKEY_free);
    OPENSSL_free(encoded);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE ||
      std::ranges::count(keys, nullptr) > 0) {
    return Refusal(flag, path, "has a key that is damaged, cut short, or of an unknown kind");
  }
  if (keys.empty()) return Refusal(flag, path, "has no public key in PEM format");
  return keys;
}

absl::StatusOr<TlsIdentity> TlsIdentity::Read(absl::string_view chain_flag,
                                              const std::string& chain_path,
                                              absl::string_view key_flag,
                                              const std::string& key_path) {
  if (chain_path.empty() || key_path.empty()) {
    return absl::InvalidArgumentError(absl::StrCat("give both ", chain_flag, " and ", key_flag));
  }
  CUBIND_ASSIGN_OR_RETURN(const std::string chain, ReadCertificates(chain_flag, chain_path));
  CUBIND_ASSIGN_OR_RETURN(const std::string text, ReadSecretFile(key_flag, key_path));
  const absl::Cleanup forget_errors = ERR_clear_error;
  CUBIND_ASSIGN_OR_RETURN(const Key key, PrivateKeyIn(text, key_flag, key_path));
  if (X509_check_private_key(NextCertificate(Reader(chain)).get(), key.get()) != 1) {
    return Refusal(key_flag, key_path, "is not the key of the first certificate in " + chain_path);
  }
  return TlsIdentity{chain, text + "\n"};
}

bool IsWellFormedToken(absl::string_view token) {
  return !token.empty() && token.size() <= kMaxTokenSize &&
         std::ranges::all_of(token, [](char c) { return absl::ascii_isprint(c); });
}

}  // namespace cubind
