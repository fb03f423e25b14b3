#pragma once

#include "base/plain/strings.h"
#include "client/guest/library/driver/driver_api.h"
#include "cubind/error.h"

namespace cubind {

inline const DriverApi& DriverOrThrow() {
  const DriverApi& api = DriverApi::Get();
  if (!api.problem.empty()) throw Error(ErrorCode::kNoGpu, api.problem);
  return api;
}

// Says that `what`, such as "this client", cannot be used in a forked child.
[[noreturn]] inline void ThrowInherited(const char* what) {
  throw Error(ErrorCode::kFailedPrecondition,
              Concat(what, " was in use before a fork, and cannot be used in the child; ",
                     "fork before the first request, or exec after the fork"));
}

}  // namespace cubind
