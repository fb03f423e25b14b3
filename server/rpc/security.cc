#include "server/rpc/security.h"

#include <grp.h>
#include <sys/stat.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/log.h"
#include "base/status.h"

namespace cubind {
namespace {

absl::Status CheckExposure(const Address& address, const Config::Security& flags) {
  const bool has_tls = address.scheme == Address::Scheme::kTls;
  const bool authenticates = !flags.token_file.empty() || (has_tls && !flags.tls_client_ca.empty());
  if (address.IsLocal() || (has_tls && authenticates)) return absl::OkStatus();
  const std::string fault = absl::StrCat(
      address.ToString(), " is beyond loopback, and ", has_tls ? "" : "has no TLS",
      has_tls || authenticates ? "" : " and ", authenticates ? "" : "authenticates no client");
  if (flags.insecure) {
    LogWarning(fault);
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      fault +
      "; listen on tls://HOST:PORT with --tls-cert, --tls-key and either --token-file or "
      "--tls-client-ca, or give --insecure");
}

absl::StatusOr<gid_t> FindGroup(const std::string& name) {
  if (const group* found = getgrnam(name.c_str())) return found->gr_gid;
  if (gid_t id = 0; absl::SimpleAtoi(name, &id)) return id;
  return absl::InvalidArgumentError(absl::StrCat("--socket-group: there is no group '", name, "'"));
}

absl::string_view BearerToken(absl::string_view authorization) {
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) return "";
  return absl::StripAsciiWhitespace(authorization.substr(kScheme.size()));
}

}  // namespace

absl::StatusOr<TlsFiles> TlsFiles::Read(const Config::Security& flags) {
  TlsFiles files;
  CUBIND_ASSIGN_OR_RETURN(
      files.identity, TlsIdentity::Read("--tls-cert", flags.tls_cert, "--tls-key", flags.tls_key));
  if (!flags.tls_client_ca.empty()) {
    CUBIND_ASSIGN_OR_RETURN(files.client_authorities,
                            ReadCertificates("--tls-client-ca", flags.tls_client_ca));
  }
  return files;
}

absl::StatusOr<Security> Security::Load(const Config& config) {
  const Config::Security& flags = config.security;
  Security security{.flags = flags};
  for (const Address& address : config.listen)
    CUBIND_RETURN_IF_ERROR(CheckExposure(address, flags));
  const auto listens_on = [&](Address::Scheme scheme) {
    return std::ranges::count(config.listen, scheme, &Address::scheme) > 0;
  };
  if (listens_on(Address::Scheme::kTls)) {
    absl::StatusOr<TlsFiles> files = TlsFiles::Read(flags);
    if (!files.ok()) return WithContext(files.status(), "cannot serve TLS");
    security.tls = *std::move(files);
  } else if (!(flags.tls_cert + flags.tls_key + flags.tls_client_ca).empty()) {
    return absl::InvalidArgumentError(
        "--tls-cert, --tls-key and --tls-client-ca need --listen tls://HOST:PORT");
  }
  if (!flags.socket_group.empty()) {
    if (!listens_on(Address::Scheme::kUnix)) {
      return absl::InvalidArgumentError("--socket-group needs --listen unix:PATH");
    }
    CUBIND_ASSIGN_OR_RETURN(security.socket_group, FindGroup(flags.socket_group));
  }
  CUBIND_ASSIGN_OR_RETURN(security.tokens, TokenFile::Open("--token-file", flags.token_file));
  CUBIND_ASSIGN_OR_RETURN(security.admin_tokens,
                          TokenFile::Open("--admin-token-file", flags.admin_token_file));
  CUBIND_ASSIGN_OR_RETURN(security.deposit_tokens,
                          TokenFile::Open("--deposit-token-file", flags.deposit_token_file));
  return security;
}

absl::Status Gate::Admit(Role role, absl::string_view authorization) {
  if ((role == Role::kClient && !security_.tokens) || IsPrivate()) return absl::OkStatus();
  const absl::string_view token = BearerToken(authorization);
  if (security_.admin_tokens && security_.admin_tokens->Contains(token)) return absl::OkStatus();
  if (security_.tokens && !security_.tokens->Contains(token) && !TakesDepositsFrom(authorization)) {
    return absl::UnauthenticatedError(token.empty()
                                          ? "the server wants a token; set CUBIND_TOKEN"
                                          : "the server does not know this token (CUBIND_TOKEN)");
  }
  if (role == Role::kClient) return absl::OkStatus();
  return absl::PermissionDeniedError(
      "this call is for administrators; set CUBIND_TOKEN to a token of --admin-token-file, or "
      "make it as the daemon's user, on its private socket");
}

bool Gate::TakesDepositsFrom(absl::string_view authorization) {
  return IsPrivate() || (security_.deposit_tokens &&
                         security_.deposit_tokens->Contains(BearerToken(authorization)));
}

// gRPC does not say who is calling. The socket's mode does, until someone widens it with chmod.
bool Gate::IsPrivate() {
  if (private_socket_.empty()) return false;
  struct stat info {};
  if (stat(private_socket_.c_str(), &info) == 0 && (info.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    was_opened_to_others_ = true;
  }
  return !was_opened_to_others_;
}

}  // namespace cubind
