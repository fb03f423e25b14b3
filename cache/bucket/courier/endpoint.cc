#include "cache/bucket/courier/endpoint.h"

#include <regex>

namespace cubind::courier {

std::optional<Endpoint> Endpoint::Parse(std::string_view url) {
  static const std::regex form(
      R"((https?)://(?:([\w.-]+)|\[([\da-f:.]+)\])(?::(\d{1,5}))?((?:/+[\w.~%-]+)*)/*)",
      std::regex::icase);
  std::match_results<std::string_view::const_iterator> parts;
  if (url.size() > 1024 || !std::regex_match(url.begin(), url.end(), parts, form)) {
    return std::nullopt;
  }
  const bool has_tls = parts.length(1) == 5;
  const int port = parts[4].matched ? std::stoi(parts[4]) : has_tls ? 443 : 80;
  if (port == 0 || port > UINT16_MAX) return std::nullopt;
  return Endpoint{has_tls, parts.str(2) + parts.str(3), static_cast<uint16_t>(port), parts[5]};
}

std::string Endpoint::Authority() const {
  const std::string name = host.find(':') == std::string::npos ? host : "[" + host + "]";
  return port == (has_tls ? 443 : 80) ? name : name + ":" + std::to_string(port);
}

Endpoint BucketPlace::Locate() const {
  const std::string own = std::string(uses_fips ? "s3-fips." : "s3.") +
                          (uses_dual_stack ? "dualstack." : "") + region +
                          (region.starts_with("cn-") ? ".amazonaws.com.cn" : ".amazonaws.com");
  Endpoint endpoint = named.value_or(Endpoint{.host = own});
  // A certificate covers one label, so a name with a dot goes into the path.
  const bool is_label =
      bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos;
  if (addressing_style == "virtual" || (addressing_style != "path" && !named && is_label)) {
    endpoint.host = bucket + "." + endpoint.host;
  } else {
    endpoint.path += "/" + bucket;
  }
  return endpoint;
}

}  // namespace cubind::courier
