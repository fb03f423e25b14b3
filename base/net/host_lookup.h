#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace cubind {

// The distinct IP addresses of a host, at least one. IPv6 addresses are in brackets, there and
// in `host`. Fails with UNAVAILABLE.
absl::StatusOr<std::vector<std::string>> LookUpHost(const std::string& host,
                                                    absl::Duration timeout);

// "::1" for "[::1]". Any other host stays as it is.
std::string WithoutBrackets(const std::string& host);

bool IsIpAddress(const std::string& host);

}  // namespace cubind
