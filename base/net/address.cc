#include "base/net/address.h"

#include <arpa/inet.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace cubind {

absl::StatusOr<Address> Address::Parse(absl::string_view text) {
  const auto invalid = [&](absl::string_view why) {
    return absl::InvalidArgumentError(absl::StrCat("bad address '", text, "': ", why));
  };
  absl::string_view rest = absl::StripAsciiWhitespace(text);
  Address address;
  if (absl::ConsumePrefix(&rest, "unix:")) {
    if (absl::StartsWith(rest, "///")) rest.remove_prefix(2);
    if (rest.empty() || rest.back() == '/') return invalid("it names no socket");
    address.path = std::string(rest);
    return address;
  }
  address.scheme = absl::ConsumePrefix(&rest, "tls://") ? Scheme::kTls : Scheme::kTcp;
  const bool is_bare = address.scheme == Scheme::kTcp && !absl::ConsumePrefix(&rest, "tcp://");
  absl::ConsumeSuffix(&rest, "/");
  const size_t colon = rest.rfind(':');
  if (colon == absl::string_view::npos || colon == 0 || absl::StrContains(rest, '/') ||
      !absl::SimpleAtoi(rest.substr(colon + 1), &address.port) || address.port < 0 ||
      address.port > 65535) {
    return invalid("write unix:PATH, tls://HOST:PORT or tcp://HOST:PORT");
  }
  address.host = std::string(rest.substr(0, colon));
  if (is_bare && !address.IsLocal()) {
    return invalid("beyond loopback, start it with tls://, or with tcp:// for plaintext");
  }
  return address;
}

std::string Address::ToString() const {
  if (scheme == Scheme::kUnix) return absl::StrCat("unix:", path);
  return absl::StrCat(scheme == Scheme::kTls ? "tls://" : "tcp://", HostAndPort());
}

std::string Address::HostAndPort() const { return absl::StrCat(host, ":", port); }

bool Address::IsLocal() const {
  in_addr ip{};
  return scheme == Scheme::kUnix || absl::EqualsIgnoreCase(host, "localhost") || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &ip) == 1 && ntohl(ip.s_addr) >> 24 == IN_LOOPBACKNET);
}

}  // namespace cubind
