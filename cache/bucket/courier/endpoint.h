#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cubind::courier {

// Where requests go.
struct Endpoint {
  // Gives nothing unless it is an http or https URL without a user, a query or a fragment.
  static std::optional<Endpoint> Parse(std::string_view url);

  // As the Host header has it.
  std::string Authority() const;

  bool has_tls = true;
  // An IPv6 address has no brackets.
  std::string host;
  uint16_t port = 443;
  // Without a slash at its end.
  std::string path;
};

// All that decides where a bucket is.
struct BucketPlace {
  // The keys of objects follow its path.
  Endpoint Locate() const;

  std::string bucket;
  std::string region;
  // Of a store that is not AWS's own.
  std::optional<Endpoint> named;
  // "path" or "virtual". With any other, it is what the store is most likely to take.
  std::string addressing_style;
  bool uses_fips = false;
  bool uses_dual_stack = false;
};

}  // namespace cubind::courier
