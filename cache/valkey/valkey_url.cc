#include "cache/valkey/valkey_url.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/net/host_lookup.h"
#include "cache/shared_store.h"

namespace cubind {
namespace {

using Halves = std::pair<absl::string_view, absl::string_view>;

bool IsHost(const std::string& host) {
  if (host.starts_with('[')) return IsIpAddress(host);
  return !host.empty() && std::ranges::all_of(host, [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
  });
}

}  // namespace

absl::StatusOr<ValkeyUrl> ValkeyUrl::Parse(absl::string_view text) {
  const auto invalid = [](absl::string_view part) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the URL has a bad ", part,
        "; write redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], or rediss:// for TLS"));
  };
  ValkeyUrl url;
  absl::string_view rest = absl::StripAsciiWhitespace(text);
  if (!absl::ConsumePrefix(&rest, "redis") && !absl::ConsumePrefix(&rest, "valkey")) {
    return invalid("scheme");
  }
  url.uses_tls = absl::ConsumePrefix(&rest, "s");
  if (!absl::ConsumePrefix(&rest, "://")) return invalid("scheme");

  // The last '@', since people paste passwords without escaping them.
  if (const size_t at = rest.rfind('@'); at != absl::string_view::npos) {
    const Halves login = absl::StrSplit(rest.substr(0, at), absl::MaxSplits(':', 1));
    // As in redis-cli, a single word is the password.
    const bool has_user = login.first.size() < at;
    if (has_user) url.user = PercentDecoded(login.first);
    url.password = PercentDecoded(has_user ? login.second : login.first);
    rest.remove_prefix(at + 1);
  }
  auto [place, database] = Halves(absl::StrSplit(rest, absl::MaxSplits('/', 1)));
  if (!database.empty() && (!absl::SimpleAtoi(database, &url.database) || url.database < 0)) {
    return invalid("database number");
  }
  if (const size_t colon = place.find_last_of(":]");
      colon != absl::string_view::npos && place[colon] == ':') {
    if (!absl::SimpleAtoi(place.substr(colon + 1), &url.port) || url.port < 1 || url.port > 65535) {
      return invalid("port");
    }
    place = place.substr(0, colon);
  }
  url.host = std::string(place);
  if (!IsHost(url.host)) return invalid("host");
  return url;
}

std::string ValkeyUrl::ToString() const {
  return absl::StrCat(uses_tls ? "rediss://" : "redis://", host, ":", port,
                      database == 0 ? "" : absl::StrCat("/", database));
}

}  // namespace cubind
