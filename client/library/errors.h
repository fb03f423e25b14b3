#pragma once

#include <utility>

#include "absl/status/statusor.h"
#include "cubind/error.h"

namespace cubind {

// Statuses become exceptions here, at the edge of the public API.

// For a status of the service, as cubind.proto lists them.
ErrorCode ErrorCodeOf(const absl::Status& status);

template <typename T>
T ValueOrThrow(absl::StatusOr<T> result, ErrorCode code) {
  if (!result.ok()) throw Error(code, std::string(result.status().message()));
  return *std::move(result);
}

template <typename T>
T ValueOrThrow(absl::StatusOr<T> result) {
  const ErrorCode code = ErrorCodeOf(result.status());
  return ValueOrThrow(std::move(result), code);
}

// Says that `what`, such as "this client", cannot be used in a forked child.
[[noreturn]] void ThrowInherited(const char* what);

}  // namespace cubind
