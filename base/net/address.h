#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace cubind {

// Where a server listens.
struct Address {
  enum class Scheme { kUnix, kTcp, kTls };

  // Takes unix:PATH, tcp://HOST:PORT, tls://HOST:PORT, or HOST:PORT for loopback.
  static absl::StatusOr<Address> Parse(absl::string_view text);

  bool operator==(const Address&) const = default;

  std::string ToString() const;
  std::string HostAndPort() const;
  // Whether traffic to it stays on this machine.
  bool IsLocal() const;

  Scheme scheme = Scheme::kUnix;
  std::string path;
  std::string host;  // An IPv6 address is in brackets.
  int port = 0;
};

}  // namespace cubind
