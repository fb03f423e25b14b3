#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace cubind {

// Names a Valkey or Redis server.
struct ValkeyUrl {
  // Takes redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]. rediss:// is TLS, and valkey:// and
  // valkeys:// mean the same. An error never quotes the text.
  static absl::StatusOr<ValkeyUrl> Parse(absl::string_view text);

  // Without the user and the password.
  std::string ToString() const;

  bool uses_tls = false;
  std::string user;
  std::string password;
  std::string host;  // An IPv6 address is in brackets.
  int port = 6379;
  int database = 0;
};

}  // namespace cubind
