#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/net/credential_files.h"
#include "server/config.h"
#include "server/rpc/bypass_log.h"
#include "server/rpc/token_file.h"

namespace cubind {

// What a TLS listener shows, and whose clients it takes.
struct TlsFiles {
  static absl::StatusOr<TlsFiles> Read(const Config::Security& flags);
  bool operator==(const TlsFiles&) const = default;

  TlsIdentity identity;
  // Empty unless clients need a certificate.
  std::string client_authorities;
};

// How a daemon knows its callers.
struct Security {
  // Fails with INVALID_ARGUMENT if a file is wrong, or if the flags would let in more callers
  // than they seem to.
  static absl::StatusOr<Security> Load(const Config& config);

  Config::Security flags;
  std::optional<TlsFiles> tls;
  std::unique_ptr<TokenFile> tokens;
  std::unique_ptr<TokenFile> admin_tokens;
  std::unique_ptr<TokenFile> deposit_tokens;
  std::optional<gid_t> socket_group;
};

// Decides on the calls that come in on one listener. Thread-safe.
class Gate {
 public:
  enum class Role { kClient, kAdministrator };

  // `private_socket` is the listener's path, if it is a Unix socket for the daemon's user alone.
  Gate(const Security& security, std::string private_socket, Counters& counters)
      : security_(security), private_socket_(std::move(private_socket)), bypasses_(counters) {}

  // `authorization` is the call's metadata of that name, or empty.
  absl::Status Admit(Role role, absl::string_view authorization);
  bool TakesDepositsFrom(absl::string_view authorization);
  bool may_refuse_clients() const { return security_.tokens != nullptr; }
  BypassLog& bypasses() { return bypasses_; }

 private:
  bool IsPrivate();

  const Security& security_;
  const std::string private_socket_;
  BypassLog bypasses_;
  std::atomic<bool> was_opened_to_others_ = false;
};

}  // namespace cubind
